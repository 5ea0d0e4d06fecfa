#include "targets/steering.h"

#include <sys/socket.h>
#include <unistd.h>

#include <functional>

#include <poll.h>
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/spec/diagnostics.h"
#include "runtime/protocol/control_messages.h"
#include "runtime/protocol/frame.h"
#include "runtime/store/revival.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/registry.h"

namespace covey {
namespace {

constexpr Duration kSupervisorPatience = std::chrono::seconds(25);

JobView steer(Store& store, const std::string& id, const ControlRequest& request,
              const std::function<bool(const State&)>& is_answered) {
  Fd supervisor;
  for (const Instant give_up = now() + kSupervisorPatience; now() < give_up; usleep(20'000)) {
    JobView job = store.load(id);
    if (supervisor && is_answered(job.state)) return job;
    if (is_final(job.state.phase) || is_parked(job.state.phase)) {
      throw Error(format("job {} is not running: it is {}", id, name_of(job.state.phase)));
    }
    // Whoever takes over from one that has died is asked again.
    if (pollfd gone{supervisor.get(), POLLRDHUP, 0}; supervisor && poll(&gone, 1, 0) == 0) continue;
    refuse_stopped_supervisor(job.dir);
    supervisor = try_connect(job.dir.control());
    if (!supervisor) continue;
    std::string wire;
    append_frame(wire, encode_request(request));
    send(supervisor.get(), wire.data(), wire.size(), MSG_NOSIGNAL);
  }
  throw Error(
      format("the supervisor of job {} does not answer; a job that a cluster's own operator "
             "runs has none",
             id),
      kExitUnavailable);
}

}  // namespace

Json take_stacks(Store& store, const std::string& id) {
  const std::string request = random_hex(8);
  std::vector<StackGroup> groups;
  const JobView job = steer(store, id, TakeStacks{request}, [&](const State& state) {
    const auto taken = std::ranges::find(state.stacks, request, &StacksTaken::request);
    if (taken != state.stacks.end()) groups = taken->groups;
    return taken != state.stacks.end();
  });
  Json json{{"id", id}, {"attempt", job.state.attempt}, {"groups", Json::array()}};
  for (const StackGroup& group : groups) {
    json["groups"].push_back({{"count", group.count},
                              {"who", group.who},
                              {"where", group.where},
                              {"odd", group.is_odd},
                              {"code", group.code},
                              {"frames", group.frames}});
  }
  return json;
}

JobView scale_job(Store& store, const std::string& id, const std::string& role, int replicas,
                  const std::string& by_whom) {
  const JobRecord record = store.load(id).record;
  if (!record.charter.elastic) {
    throw Error(format("job {} has no elastic role; give one `elastic: {{min, max}}`", id));
  }
  const ElasticRole elastic = *record.charter.elastic;
  const std::string& name = record.charter.roles.at(elastic.role).name;
  if (!role.empty() && !equal_ignoring_case(role, name)) {
    throw Error(format("the elastic role of job {} is {}, not {}", id, name, quote(role)));
  }
  // On a cluster, its queue has counted it at the size that it asked for.
  const int most = record.is_submitted() && !capabilities_of(record.target).uses_this_machine
                       ? elastic.initial
                       : elastic.max;
  if (replicas < elastic.min || replicas > most) {
    throw Error(
        format("{} can have from {} to {} replicas, not {}", name, elastic.min, most, replicas));
  }
  return steer(store, id, ScaleRequested{replicas, "scaled by " + by_whom},
               [&](const State& state) { return state.wanted == replicas; });
}

}  // namespace covey
