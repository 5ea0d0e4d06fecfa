#include "targets/local/gpus.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "os/capture.h"
#include "os/file.h"
#include "os/system.h"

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

bool has_accelerator_devices() {
  // NVIDIA, AMD, WSL, Gaudi and other accelerators, TPUs, Ascend.
  return std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/accel",
                                        "/dev/accel0", "/dev/davinci0"},
                             [](const char* path) { return exists(path); });
}

}  // namespace covey
