#include "targets/kubernetes/run/placeholder_pods.h"

#include <algorithm>

#include "base/json.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/run/kueue_groups.h"

namespace covey {
namespace {

// Room often comes for several at once, and each change is a restart.
constexpr Duration kPlaceholderPatience = std::chrono::seconds(2);

}  // namespace

PlaceholderPods::PlaceholderPods(const PodSurroundings& around)
    : ForwardingListener(around.listener),
      around_{around.loop, around.mailbox, around.requests, around.transfers, *this,
              around.job,  around.site,    around.access,   around.on_change, around.is_collecting},
      patience_(around.loop) {}

void PlaceholderPods::send_out(const OpenAttempt& opening) {
  if (opening.attempt <= opening_.attempt) return;
  opening_ = opening;
  if (opening.size >= opening.wanted) return;
  PodJob whole = around_.job;
  resize(whole.gang, opening.wanted);
  PodSite site(whole);
  const Planner planner(whole.gang, site, 1);
  const auto role =
      static_cast<size_t>(whole.gang.job.elastic_role() - whole.gang.job.roles.data());
  for (int index = opening.size; index < opening.wanted; ++index) {
    const ReplicaRun run{role, index, opening.attempt};
    PodManifest manifest = pod_of(whole, site, planner, run, kFirstRound + generation());
    // Without an agent, its container would be the job's program.
    if (!manifest.launch) return;
    if (whole.options.gang == GangScheduler::kKueue) seat_alone(manifest);
    const std::string name = manifest.name;
    pods_.try_emplace(name, around_, run, std::move(manifest));
  }
}

void PlaceholderPods::recall(int attempt) {
  opening_ = {attempt};
  for (auto& [name, pod] : pods_) pod.kill();
}

void PlaceholderPods::observe(const Json& pod, bool is_gone) {
  if (const auto found = pods_.find(name_in(pod)); found != pods_.end()) {
    found->second.observe(pod, is_gone);
  }
}

void PlaceholderPods::review() {
  std::erase_if(pods_, [](const auto& entry) { return entry.second.is_over(); });
  const auto placed = static_cast<int>(std::ranges::count_if(pods_, [](const auto& entry) {
    return entry.second.is_at_barrier() && entry.second.is_placed();
  }));
  if (std::exchange(placed_, placed) == placed) return;
  patience_.set(kPlaceholderPatience, [this] {
    if (placed_ == 0 || opening_.size == 0) return;
    const int room = opening_.size + placed_;
    next_.on_event(RoomChanged{room < opening_.wanted ? room : kUnlimited, "the cluster has room"});
  });
}

}  // namespace covey
