#include "targets/ssh/ssh_supervisor.h"

#include <sys/prctl.h>

#include <csignal>

#include "base/json.h"
#include "system/os/file.h"
#include "targets/host/job_files.h"
#include "targets/nodes/standing_target.h"
#include "targets/remote/far_start.h"

namespace covey {
namespace {

void supervise_standing(Supervision supervision, const Json& order) {
  NodeOrder ordered = take_far_order(order);
  const NodeDir dir{ordered.dir.path};
  StandingNodes nodes(order.at("nodes"), dir, supervision.dir);
  supervision.make_target = [&](EventLoop& loop, TargetListener& listener) {
    Diagnostics found;
    ordered.options.queued = true;
    ordered.options.on_nodes = OnNodes::kBare;
    NodeJob job{survey_host_job(ordered.job, ordered.id, ordered.dir, ordered.options,
                                Severity::kError, found),
                dir.program()};
    throw_if_errors(found);
    job.host.output = ordered.output;
    return make_standing_target(loop, listener, std::move(job), nodes);
  };
  supervision.wind_up = [&](const State& state) {
    const bool is_stranded =
        !is_final(state.phase) && state.pause && state.pause->cause == Cause::kNodeLost;
    nodes.wind_up(!is_stranded);
    // The next supervisor has the hosts on which to undo a save.
    return is_stranded ? Troubles() : release_saves(nodes.files(), state);
  };
  supervise(std::move(supervision));
}

}  // namespace

int supervise_on_host(const Strings& words) {
  return carry_far_job({words.at(1)}, [](Supervision supervision, const Json& order) {
    if (order.value("hasCopy", false)) NodeDir{order.at("job").at("jobDirectory")}.offer_copy();
    keep_supervised([&](bool is_replacement) {
      const int journal = supervision.journal.fd();
      return wait_relaying({SIGINT, SIGTERM, SIGHUP}, [&] {
        return fork_process("covey", {journal, supervision.listener.get()}, [&] {
          prctl(PR_SET_PDEATHSIG, SIGKILL);
          if (is_replacement) supervision.take_over();
          supervise_standing(std::move(supervision), order);
          return kExitSuccess;
        });
      });
    });
  });
}

}  // namespace covey
