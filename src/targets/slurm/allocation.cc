#include "targets/slurm/allocation.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include <sys/prctl.h>
#include "base/format.h"
#include "base/json.h"
#include "runtime/link/feed.h"
#include "runtime/logs/log_index.h"
#include "runtime/supervisor/deputy.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/host/host_job.h"
#include "targets/nodes/spool_relay.h"
#include "targets/slurm/node_job.h"
#include "targets/slurm/script.h"
#include "targets/slurm/slurm_target.h"

namespace covey {
namespace {

// The last allocation ended before its supervisor could say that the replicas had.
State close_last_allocation(const JobDir& dir, const Charter& charter, Journal& journal) {
  JournalReading reading = read_journal(dir, charter);
  if (is_parked(reading.state.phase)) return reading.state;
  const GangLost lost{{"Slurm requeued it", true, Cause::kNodeLost},
                      "the node that supervised the job stopped without warning"};
  journal.append(lost, reading.last_event);
  return state_after(charter, std::move(reading.state), lost, reading.last_event);
}

// Sees a job through one allocation: supervises it, and then records its end or requeues it.
class AllocationRunner {
 public:
  AllocationRunner(const Json& order, Spool spool, std::string slurm_job, bool has_deputy,
                   Instant began)
      : began_(began),
        spool_(std::move(spool)),
        has_deputy_(has_deputy),
        order_(read_node_order(
            order, Json::parse(try_read_file(spool_.secrets()).value_or(""), nullptr, false))),
        job_(settle_node_job(order_, true, found_)),
        charter_(charter_of(job_.host.gang.job)),
        allocation_use_{std::move(slurm_job), spool_.dir(), true} {
    if (job_.options.container == ImageRunner::kPyxis) job_.executable = pyxis_agent(spool_.dir());
  }

  // `is_replacement`: an earlier one has died in this very allocation.
  int run(const Strings& failed_step, bool is_replacement) {
    if (!exists(spool_.dir().journal())) spool_.create(Lifecycle(charter_).state());
    // Not locked: a node that failed may hold the lock still.
    Journal journal(open_file(spool_.dir().journal(), O_WRONLY | O_APPEND));
    write_all(journal.fd(), "\n");
    const auto apply = [this](State& state, const Event& event) {
      state = state_after(charter_, std::move(state), event, now());
    };
    State state = is_replacement ? read_journal(spool_.dir(), charter_).state
                                 : close_last_allocation(spool_.dir(), charter_, journal);
    // Parked by the last one, it is on its way back to the queue.
    const bool has_begun_here = is_replacement && state.gang_started > began_;
    // --no-requeue can be overruled, by `scontrol update` or by the site.
    const Notice requeued{.kind = Notice::Kind::kRequeued};
    if (const auto objection = objection_to_requeue(job_.host.gang.job, job_.options, requeued);
        objection && own_restart_count() > 0 && is_parked(state.phase) && !spool_.stop_request()) {
      apply(state, GangEnded{Phase::kFailed, state.pause ? state.pause->cause : requeued.cause(),
                             requeued.text(allocation_use_.slurm_job) + "; " + *objection});
    }
    const bool is_due =
        is_parked(state.phase) ? !spool_.stop_request() && !has_begun_here : !is_final(state.phase);
    if (is_due) state = supervise_from(state, std::move(journal), failed_step);
    if (const auto stop = is_parked(state.phase) ? spool_.stop_request() : std::nullopt) {
      apply(state, stop_from_afar(*stop));
    } else if (is_parked(state.phase)) {
      const std::optional<GangEnded> end = return_to_queue();
      if (!end) return kExitSuccess;
      apply(state, *end);
    }
    finish(state);
    return state.phase == Phase::kSucceeded ? kExitSuccess : kExitJobFailed;
  }

 private:
  State supervise_from(const State& state, Journal journal, const Strings& failed_step) {
    Supervision supervision{spool_.dir(), Lifecycle(charter_, state), std::move(journal)};
    if (supervision.is_under_way()) supervision.take_over();
    Fd requests;
    std::tie(requests, supervision.lifeline) = make_socket_pair();
    supervision.make_target = [&](EventLoop& loop, TargetListener& listener) {
      Strings secrets;
      for (const auto& [reference, value] : job_.host.share.secrets) secrets.push_back(value);
      if (const std::string printed = spool_.take_output(secrets); !printed.empty())
        listener.on_output(remarks_of(state.attempt + 1), printed + "\n");
      if (failed_step.size() == 2) throw Error(describe_step(failed_step[0], failed_step[1]));
      throw_if_errors(found_);
      return make_slurm_target(loop, listener, job_, allocation_use_);
    };
    const std::jthread relay = start_spool_relay(spool_, requests.get(), !has_deputy_);
    supervise(std::move(supervision));
    return read_journal(spool_.dir(), charter_).state;
  }

  std::string describe_step(const std::string& step, const std::string& code) const {
    const auto line = static_cast<size_t>(parse_integer(step).value_or(0));
    if (line == 0 || line > job_.options.setup.size())
      return format("{} cannot enter the workdir; it has to be on a shared file system",
                    host_name());
    return format("set-up line {}, {}, {}", line, quote(job_.options.setup[line - 1]),
                  code == kSetUpTooSlow ? "was still running near the time limit"
                                        : "ended the batch script with code " + code);
  }

  // What becomes of the job if it cannot.
  std::optional<GangEnded> return_to_queue() const {
    const std::string& job = allocation_use_.slurm_job;
    const Notice& first = allocation_use_.notice;
    for (std::string refusal;; sleep(refusal.empty() ? 1 : 0)) {
      const Notice notice = ask_for_notice(client_, job, {}, own_restart_count());
      if (notice.is_requeued) return std::nullopt;
      if (notice.kind == Notice::Kind::kUnknown) continue;
      // A requeue would undo that.
      const bool may_be_cancelled = first.is_running || first.kind == Notice::Kind::kUnknown;
      if (may_be_cancelled && !notice.is_running && notice.kind != Notice::Kind::kTimeLimit)
        return GangEnded{Phase::kCancelled, Cause::kCancelled,
                         Notice{Notice::Kind::kCancelled}.text(job)};
      if (!refusal.empty())
        return GangEnded{Phase::kFailed, first.cause(), first.text(job) + "; " + refusal};
      try {
        client_.run({"scontrol", "requeue", job});
        return std::nullopt;
      } catch (const SlurmError& error) {
        // It may have worked, and have ended the very command.
        if (!error.may_pass()) refusal = error.what();
      }
    }
  }

  // A program may answer the warning by requeueing its own job, as Lightning does.
  bool is_requeued() const {
    const Notice& first = allocation_use_.notice;
    return first.is_requeued ||
           (first.is_running &&
            ask_for_notice(client_, allocation_use_.slurm_job, {}, own_restart_count())
                .is_requeued);
  }

  void finish(const State& state) const {
    unlink(spool_.secrets().c_str());
    if (has_deputy_) mark_feed_over(spool_.dir(), state);
    if (!has_deputy_) remove_tree(spool_.path);
    const bool has_run_out = state.phase == Phase::kSucceeded || state.phase == Phase::kFailed;
    if (has_run_out && !is_requeued()) return;
    // Only for Slurm's record: the job ends with this process anyway.
    try {
      client_.run({"scancel", allocation_use_.slurm_job});
    } catch (const SlurmError&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  Instant began_;
  Spool spool_;
  bool has_deputy_;
  SlurmClient client_ = SlurmClient::of_this_process();
  Diagnostics found_;
  NodeOrder order_;
  SlurmNodeJob job_;
  Charter charter_;
  AllocationUse allocation_use_;
};

}  // namespace

int supervise_in_allocation(const Strings& words) {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2}) sigaddset(&held, signal);
  sigprocmask(SIG_BLOCK, &held, nullptr);

  const auto slurm_job = get_env("SLURM_JOB_ID");
  if (!slurm_job) throw Error("this script is for sbatch, and not to be run by itself");
  const Json order = Json::parse(read_all(STDIN_FILENO));
  const auto given = get_env(kSpoolVariable);
  unsetenv(kSpoolVariable);
  const Spool spool{
      given.value_or(order.at("output").get<std::string>() + "/.covey-" + *slurm_job)};
  if (!given) make_directories(parent_of(spool.path));
  if (!given) make_directories(spool.path, 0700);
  if (!spool.claim(*slurm_job) || is_feed_over(spool.dir())) return kExitSuccess;
  const Instant began = now();
  return keep_supervised([&](bool is_replacement) {
           return wait_relaying({SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2}, [&] {
             return fork_process("covey", {STDOUT_FILENO, STDERR_FILENO}, [&] {
               prctl(PR_SET_PDEATHSIG, SIGKILL);
               try {
                 return AllocationRunner(order, spool, *slurm_job, given.has_value(), began)
                     .run(words, is_replacement);
               } catch (const Error& error) {
                 write_all(STDERR_FILENO, format("covey: {}\n", error.what()));
                 return error.exit_code();
               }
             });
           });
         })
      .shell_code();
}

}  // namespace covey
