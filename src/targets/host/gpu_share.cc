#include "targets/host/gpu_share.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr Duration kTimeToLetGo = std::chrono::seconds(1);

int64_t most_replicas(const Job& job, const Role& role) {
  return &role == job.elastic_role() ? role.elastic.value().max : role.replicas;
}

// Replicas that saw the same GPUs would each take the first ones.
void deal_unasked_gpus(const Gang& gang, MachineShare& share, Diagnostics& diagnostics) {
  int64_t processes = 0;
  int64_t replicas = 0;
  for (const Role* role : gang.trainers()) {
    replicas += most_replicas(gang.job, *role);
    processes += most_replicas(gang.job, *role) * role->process_count();
  }
  const bool takes_all = gang.gpu_habit == GpuHabit::kTakesAll;
  if (gang.gpu_habit == GpuHabit::kUnknown || processes < 2) return;
  const GpuStock stock = take_stock_of_gpus();
  const int64_t there = std::ssize(stock.gpus);
  if (there >= processes) {
    share.gpus_per_process = takes_all ? static_cast<int>(there / processes) : 1;
    share.gpus =
        share.claims->claim(stock.gpus, static_cast<size_t>(processes * share.gpus_per_process),
                            GpuClaims::Kind::kShared);
  } else if (there > 0 && replicas > 1) {
    share.gpus.emplace();
    diagnostics.warning(
        gang.job.where("roles"),
        format("the job asks for no GPU and gets none, since this machine has {} for {}",
               counted(there, "GPU"), counted(processes, "rank")),
        "run fewer ranks, or let them share with `--env CUDA_VISIBLE_DEVICES=0`");
  }
}

std::string shortage(const GpuStock& stock, size_t free) {
  if (free < stock.gpus.size())
    return format("other runs have {} of the {} here", stock.gpus.size() - free, stock.gpus.size());
  if (!stock.limit.empty()) return format("{} leaves {}", stock.limit, free);
  return stock.has_driver ? format("this machine has {}", free)
                          : "this machine has none (no NVIDIA driver answers)";
}

}  // namespace

void share_gpus(const Gang& gang, Severity obstacles, MachineShare& share,
                Diagnostics& diagnostics) {
  const Job& job = gang.job;
  int64_t wanted = 0;
  int64_t most = 0;
  for (const Role& role : job.roles) {
    wanted += int64_t{role.replicas} * role.resources.gpus;
    most += most_replicas(job, role) * role.resources.gpus;
  }
  if (wanted == 0) {
    if (!gang.standings.empty()) deal_unasked_gpus(gang, share, diagnostics);
    return;
  }
  const auto asks = [](const Role& role) { return role.resources.gpus > 0; };
  const Place place = job.where_in(*std::ranges::find_if(job.roles, asks), "resources.gpu");
  const GpuStock stock = take_stock_of_gpus();
  Strings& gpus = share.gpus.emplace();
  // A run that has just been reported as ended lets go of its GPUs a moment later.
  for (const Instant give_up = now() + kTimeToLetGo;; usleep(50'000)) {
    gpus = share.claims->claim(stock.gpus, static_cast<size_t>(most), GpuClaims::Kind::kSole);
    if (std::ssize(gpus) >= std::min<int64_t>(wanted, std::ssize(stock.gpus)) || now() > give_up)
      break;
    *share.claims = {};
  }
  const Role* elastic = job.elastic_role();
  if (elastic != nullptr && elastic->resources.gpus > 0) {
    const int64_t each = elastic->resources.gpus;
    const int64_t fits = (std::ssize(gpus) - wanted + elastic->replicas * each) / each;
    if (fits >= elastic->elastic.value().min) share.room = static_cast<int>(fits);
    // For `plan`, which shows the size that is asked for.
    if (share.room && fits < elastic->replicas) gpus.resize(static_cast<size_t>(wanted), "none");
  }
  if (std::ssize(gpus) >= wanted) {
    if (!stock.has_driver)
      diagnostics.warning(place, format("no driver answers, so {} is taken on trust", stock.limit));
    return;
  }
  diagnostics.add(
      {obstacles, place,
       format("the job asks for {} and {}", counted(wanted, "GPU"), shortage(stock, gpus.size())),
       gpus.size() < stock.gpus.size() ? "`covey ls` shows yours; wait for them, or ask for fewer"
                                       : "ask for fewer, or pass --no-gpu to run without"});
  gpus.clear();
  while (obstacles != Severity::kError && std::ssize(gpus) < wanted)
    gpus.push_back(std::to_string(gpus.size()));
}

void claim_allotted_gpus(MachineShare& share) {
  std::vector<GpuStock::Gpu> gpus = take_stock_of_gpus().gpus;
  std::erase_if(gpus, [&](const GpuStock::Gpu& gpu) {
    return std::ranges::count(share.gpus.value(), gpu.entry) == 0;
  });
  share.claims->claim(gpus, gpus.size(), GpuClaims::Kind::kSole);
}

}  // namespace covey
