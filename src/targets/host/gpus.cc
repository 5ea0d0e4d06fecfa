#include "targets/host/gpus.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/format.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Calls a function of NVML. False if it is missing or fails.
template <typename... Arguments>
bool call(void* library, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == 0;
}

bool names_device(const std::string& entry, const std::optional<Strings>& uuids) {
  if (const auto index = parse_integer(entry)) {
    return *index >= 0 && (!uuids || static_cast<size_t>(*index) < uuids->size());
  }
  if (entry.starts_with("MIG-")) return true;
  return entry.starts_with("GPU-") &&
         (!uuids || std::ranges::any_of(
                        *uuids, [&](const std::string& uuid) { return uuid.starts_with(entry); }));
}

std::string identity_of(const std::string& entry, const std::optional<Strings>& uuids) {
  const auto index = parse_integer(entry);
  for (size_t at = 0; uuids && at < uuids->size(); ++at) {
    if (index ? std::cmp_equal(*index, at) : (*uuids)[at].starts_with(entry)) return (*uuids)[at];
  }
  return entry;
}

// ROCR_VISIBLE_DEVICES picks among the machine's, and either of the others among those.
GpuStock take_stock_of_amd_gpus() {
  constexpr const char* kNodes = "/sys/class/kfd/kfd/topology/nodes";
  Strings entries;
  for (const std::string& node : list_directory(kNodes)) {
    if (trim(try_read_file(format("{}/{}/gpu_id", kNodes, node)).value_or("0")) != "0")
      entries.push_back(std::to_string(entries.size()));
  }
  GpuStock stock{.has_driver = !entries.empty()};
  if (const auto visible = get_env("ROCR_VISIBLE_DEVICES")) {
    entries = usable_gpus(std::nullopt, visible);
    stock.limit = "ROCR_VISIBLE_DEVICES=" + quote(*visible);
  }
  const char* inner =
      get_env("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
  const auto picked = get_env(inner);
  if (picked) stock.limit = format("{}={}", inner, quote(*picked));
  for (const std::string& place : usable_gpus(entries, picked)) {
    const std::string entry = identity_of(place, entries);
    stock.gpus.push_back({entry, entry});
  }
  return stock;
}

// A job within a job deals out what the outer one has claimed.
std::string claim_address(const GpuStock::Gpu& gpu, GpuClaims::Kind kind) {
  return format("@covey/gpu/{}/{}{}", get_env("COVEY_JOB").value_or(""), gpu.identity,
                kind == GpuClaims::Kind::kShared ? "/shared" : "");
}

// The holder's name follows it.
std::string holder_address(const GpuStock::Gpu& gpu) {
  return format("@covey/holder/{}/", gpu.identity);
}

// Empty if it is free. `users` are nvidia-smi's lines.
std::string holder_of(const GpuStock::Gpu& gpu, const std::string& listening,
                      const Strings& users) {
  if (contains(listening, claim_address(gpu, GpuClaims::Kind::kSole) + "\n")) {
    const size_t named = listening.find(holder_address(gpu));
    if (named == std::string::npos) return "a run of Covey's on that machine";
    const size_t name = named + holder_address(gpu).size();
    return listening.substr(name, listening.find('\n', name) - name);
  }
  for (const std::string& line : users) {
    if (const Strings cells = split(line, ','); cells.size() >= 3 && cells[0] == gpu.identity)
      return format("process {} ({})", trim(cells[1]), trim(cells[2]));
  }
  return {};
}

}  // namespace

std::optional<Strings> query_nvml() {
  if (is_static_program())
    return ask_program({"nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"});
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  if (library == nullptr || !call(library, "nvmlInit_v2")) return std::nullopt;
  std::optional<Strings> uuids;
  if (unsigned count = 0; call(library, "nvmlDeviceGetCount_v2", &count)) {
    uuids.emplace();
    for (unsigned index = 0; index < count; ++index) {
      void* device = nullptr;
      std::array<char, 96> uuid{};
      if (call(library, "nvmlDeviceGetHandleByIndex_v2", index, &device)) {
        call(library, "nvmlDeviceGetUUID", device, uuid.data(), unsigned{uuid.size() - 1});
      }
      uuids->emplace_back(uuid.data());
    }
  }
  call(library, "nvmlShutdown");
  return uuids;
}

Strings usable_gpus(const std::optional<Strings>& uuids,
                    const std::optional<std::string>& visible) {
  Strings gpus;
  if (!visible) {
    for (size_t index = 0; uuids && index < uuids->size(); ++index) {
      gpus.push_back(std::to_string(index));
    }
    return gpus;
  }
  for (const std::string& written : split(*visible, ',')) {
    const std::string entry(trim(written));
    if (!names_device(entry, uuids) || std::ranges::count(gpus, entry) > 0) break;
    gpus.push_back(entry);
  }
  return gpus;
}

bool has_rocm() {
  return !exists("/dev/nvidiactl") && (exists("/dev/kfd") || get_env("ROCR_VISIBLE_DEVICES"));
}

Strings GpuStock::entries() const {
  Strings all;
  for (const Gpu& gpu : gpus) all.push_back(gpu.entry);
  return all;
}

GpuStock take_stock_of_gpus() {
  if (has_rocm()) return take_stock_of_amd_gpus();
  const auto uuids = query_nvml();
  const auto visible = get_env("CUDA_VISIBLE_DEVICES");
  GpuStock stock{.has_driver = uuids.has_value()};
  if (visible) stock.limit = "CUDA_VISIBLE_DEVICES=" + quote(*visible);
  for (const std::string& entry : usable_gpus(uuids, visible))
    stock.gpus.push_back({entry, identity_of(entry, uuids)});
  return stock;
}

Strings GpuClaims::claim(const std::vector<GpuStock::Gpu>& gpus, size_t count, Kind kind) {
  const Kind other = kind == Kind::kSole ? Kind::kShared : Kind::kSole;
  // Asking must not hold the address, or a run that starts just then would pass the GPU over.
  const std::string listening = try_read_file("/proc/net/unix").value_or("");
  Strings taken;
  for (int round = 0; round < (kind == Kind::kSole ? 2 : 3); ++round) {
    for (const GpuStock::Gpu& gpu : gpus) {
      if (taken.size() == count || std::ranges::count(taken, gpu.entry) > 0) continue;
      const bool has_other = contains(listening, claim_address(gpu, other) + "\n");
      if (has_other && round < (kind == Kind::kSole ? 1 : 2)) continue;
      Fd claim = try_listen(claim_address(gpu, kind));
      if (!claim && (kind == Kind::kSole || round == 0)) continue;
      taken.push_back(gpu.entry);
      if (claim) claims_.push_back(std::move(claim));
    }
  }
  return taken;
}

Strings GpuClaims::claim_free(size_t count, const std::string& holder) {
  constexpr size_t kLongestAddress = 100;
  const std::vector<GpuStock::Gpu> gpus = find_free_gpus().gpus;
  Strings taken = claim(gpus, count, Kind::kSole);
  for (const GpuStock::Gpu& gpu : gpus) {
    if (std::ranges::count(taken, gpu.entry) == 0) continue;
    if (Fd name = try_listen((holder_address(gpu) + holder).substr(0, kLongestAddress)))
      claims_.push_back(std::move(name));
  }
  return taken;
}

FreeGpus find_free_gpus() {
  const Strings users = ask_program({"nvidia-smi", "--query-compute-apps=gpu_uuid,pid,process_name",
                                     "--format=csv,noheader"})
                            .value_or(Strings());
  const GpuStock stock = take_stock_of_gpus();
  const std::string listening = try_read_file("/proc/net/unix").value_or("");
  FreeGpus found;
  for (const GpuStock::Gpu& gpu : stock.gpus) {
    if (const std::string holder = holder_of(gpu, listening, users); holder.empty()) {
      found.gpus.push_back(gpu);
    } else {
      found.holders.push_back(format("GPU {} is held by {}", gpu.entry, holder));
    }
  }
  return found;
}

std::vector<int> GpuClaims::descriptors() const {
  std::vector<int> all;
  all.reserve(claims_.size());
  for (const Fd& claim : claims_) all.push_back(claim.get());
  return all;
}

bool has_accelerator_devices() {
  // NVIDIA, AMD, WSL, Gaudi and other accelerators, TPUs, Ascend.
  return std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/accel",
                                        "/dev/accel0", "/dev/davinci0"},
                             [](const char* path) { return exists(path); });
}

}  // namespace covey
