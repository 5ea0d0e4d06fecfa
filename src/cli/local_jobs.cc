// Reads the store directly, so that looking at jobs needs no server. Changes to a server's jobs go
// through that server.

#include <unistd.h>

#include <csignal>
#include <map>
#include "base/backoff.h"
#include "base/format.h"
#include "base/json.h"
#include "cli/client/background_server.h"
#include "cli/job_client.h"
#include "cli/jobs.h"
#include "cli/terminal.h"
#include "runtime/logs/log_tail.h"
#include "runtime/store/revival.h"
#include "runtime/store/server_lock.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/registry.h"
#include "targets/steering.h"

namespace covey {
namespace {

constexpr Duration kQuietWait = std::chrono::seconds(5);
constexpr Duration kLocalPoll = std::chrono::milliseconds(100);

class LocalJobs final : public Jobs {
 public:
  std::string resolve(const std::string& reference) override { return store_.resolve(reference); }
  Json ranking(const std::string& id, const Goal& by) override { return store_.group_json(id, by); }

  Json status(const std::string& id) override {
    if (is_group_id(id)) {
      // Nothing goes on without one, and a private server has nobody else to start it again.
      if (const ServerPresence server = look_for_server(store_.home());
          !server.pid && server.is_private && !store_.load_group(id).end)
        connect_or_start_server(store_.home());
      return store_.group_json(id, {});
    }
    const JobView job = store_.load(id);
    if (job.needs_server && !look_for_server(store_.home()).pid)
      connect_or_start_server(store_.home());
    return status_json(job, now());
  }

  Json why(const std::string& id) override {
    const JobView job = store_.load(id);
    Json why = why_json(job);
    if (const std::string stop = describe_stopped_supervisor(job.dir); !stop.empty())
      why["reason"] = stop;
    if (!job.record.is_submitted() || job.state.phase != Phase::kQueued) return why;
    if (look_for_server(store_.home()).pid) return submitted().why(id);
    why["reason"] = "no server is running; `covey server start` starts one";
    return why;
  }

  Json stacks(const std::string& id) override { return take_stacks(store_, id); }

  void export_metrics(const std::string& id, MetricFormat form) override {
    covey::export_metrics(store_.load(id).logs(), form, print_data);
  }

  Json scale(const std::string& id, const std::string& role, int replicas) override {
    return status_json(scale_job(store_, id, role, replicas, "`covey scale`"), now());
  }

  void list(const JobQuery& query, int /*expected*/,
            const std::function<bool(const Json&)>& visit) override {
    store_.list(query, [&](const Json& job, const JobCursor&) { return visit(job); }, print_remark);
  }

  void show_logs(const std::string& id, const LogShowing& showing) override {
    const JobView job = store_.load(id);
    LogReader reader(job.logs(), showing.filter);
    LogPrinter::Options options = showing.options;
    if (showing.tail)
      options.lines_to_skip = seek_tail(reader, static_cast<size_t>(*showing.tail), options);
    LogPrinter printer(options, showing.writer);
    const JobClient::Logs logs{reader, printer};
    if (showing.follow && !job.record.is_submitted()) {
      JobClient(store_, id).await_end(std::nullopt, &logs);
      return;
    }
    for (bool ended = !showing.follow; !ended;
         ended = is_final(await_submitted(id, now() + kLocalPoll).state.phase)) {
      covey::show_logs(logs);
    }
    covey::show_logs(logs);
    printer.finish();
  }

  void insist_on_supervisor(const std::string& id) override {
    refuse_stopped_supervisor(store_.dir_of(id));
  }

  Json await_end(const std::string& id, std::optional<Instant> deadline) override {
    if (is_group_id(id)) return await_group(id, deadline);
    if (const auto told = cancelling_.find(id); told != cancelling_.end())
      return status_json(told->second.await_end(deadline), now());
    return status_json(is_submitted(id) ? await_submitted(id, deadline)
                                        : JobClient(store_, id).await_end(deadline),
                       now());
  }

  void begin_cancel(const std::string& id, bool force) override {
    const std::string reason = "by `covey cancel`";
    if (is_group_id(id)) {
      if (!store_.load_group(id).end) submitted().begin_cancel(id, force);
    } else if (!is_submitted(id) && force) {
      JobClient(store_, id).kill(reason);
    } else if (!is_submitted(id)) {
      insist_on_supervisor(id);
      // Kept for the wait, so that a supervisor that takes over is told too.
      cancelling_.try_emplace(id, store_, id).first->second.cancel({reason});
    } else if (!is_final(store_.load(id).state.phase) &&
               !(force && kill_without_server(id, reason))) {
      submitted().begin_cancel(id, force);
      if (!force) insist_on_supervisor(id);
    }
  }

  Strings fetch_files(const std::string& id, const FileRequest& request,
                      const std::string& directory) override {
    const JobView job = store_.load(id);
    Strings remarks;
    receive_files(
        [&](const ByteSink& sink) {
          remarks = export_files(job.dir, job.record.output, request, sink);
        },
        directory);
    return remarks;
  }

  std::string remove(const std::string& id, bool force, bool with_output) override {
    if (is_group_id(id)) {
      store_.remove_group(id);
      return {};
    }
    clear_cluster(id, force, with_output);
    if (const auto job = is_submitted(id) ? store_.job_table()->find(id) : std::nullopt) {
      // On a full disk, only a server has room set aside to record the removal.
      const bool needs_server = job->grant || !is_final(job->state.phase) ||
                                look_for_server(store_.home()).pid || !has_room(store_.home());
      if (force && job->grant) kill_without_server(id, "by `covey rm --force`");
      if (needs_server) return submitted().remove(id, force, with_output);
    } else if (force && is_running(id)) {
      JobClient(store_, id).kill("by `covey rm --force`");
      clear_cluster(id, force, with_output);
    }
    store_.remove(id);
    return store_.remove_output(id, with_output);
  }

  ServerClient& server() override { return submitted().server(); }

 private:
  Jobs& submitted() {
    if (!submitted_) submitted_ = open_remote_jobs(ServerClient::of_store(store_.home(), true));
    return *submitted_;
  }

  // Where a signal has stopped the server. It records the end once it goes on.
  bool kill_without_server(const std::string& id, const std::string& reason) {
    const JobDir dir = store_.dir_of(id);
    const Fd supervisor = try_connect(dir.control());
    if (!supervisor || !stopped_peer(try_connect(server_socket(store_.home())).get())) return false;
    if (const auto pid = stopped_supervisor(dir)) kill(*pid, SIGCONT);
    std::string wire;
    append_frame(wire, encode_request(CancelRequested{reason, Duration::zero()}));
    write_all(supervisor.get(), wire);
    for (const Instant give_up = now() + std::chrono::seconds(30); now() < give_up;
         usleep(20'000)) {
      if (is_final(store_.load(id).state.phase)) return true;
    }
    return false;
  }

  void clear_cluster(const std::string& id, bool force, bool with_output) {
    try {
      clear_leftovers(store_.dir_of(id), with_output ? LeftOutput::kAbandon : LeftOutput::kCollect);
    } catch (const Error& error) {
      const std::string problem =
          format("job {} has left something where it ran: {}", id, error.what());
      if (!force) throw Error(problem + "; --force forgets it", kExitUnavailable);
      print_remark(problem);
    }
  }

  bool is_submitted(const std::string& id) {
    return !store_.is_run(id) && store_.job_table() != nullptr && store_.job_table()->has(id);
  }

  bool is_running(const std::string& id) {
    try {
      return !is_final(store_.load(id).state.phase);
    } catch (const Error&) {
      return false;  // Damaged, and removing it is the cure.
    }
  }

  JobView await_submitted(const std::string& id, std::optional<Instant> deadline) {
    for (const Instant began = first_wait_ = std::min(first_wait_, now());;) {
      JobView job = store_.load(id);
      if (is_final(job.state.phase) || (deadline && now() >= *deadline)) return job;
      const ServerPresence server = look_for_server(store_.home());
      if (!server.pid)
        handle_absence(server, job.needs_server ? Phase::kStarting : job.state.phase);
      has_seen_server_ = has_seen_server_ || server.pid;
      if (now() > began + kQuietWait) tell_once(describe_stopped_supervisor(job.dir));
      if (!server.pid || !await_through_server(id, deadline))
        usleep(static_cast<useconds_t>(kLocalPoll.count()));
    }
  }

  Json await_group(const std::string& id, std::optional<Instant> deadline) {
    // The server's answer would rank all of its trials each time.
    for (Backoff pause(std::chrono::milliseconds(1), kLocalPoll);
         !store_.load_group(id).end && now() < deadline.value_or(Instant::max()); pause.sleep()) {
      const ServerPresence server = look_for_server(store_.home());
      if (!server.pid) handle_absence(server, Phase::kQueued);
      has_seen_server_ = has_seen_server_ || server.pid;
    }
    return store_.group_json(id, {});
  }

  void tell_once(const std::string& stop) {
    if (!stop.empty() && !std::exchange(has_told_of_stop_, true)) print_remark(stop);
  }

  void handle_absence(const ServerPresence& server, Phase phase) {
    // A server may have died between choosing a job and starting its supervisor.
    const bool needs_server = phase == Phase::kQueued || phase == Phase::kStarting;
    // A private one that crashed may also have owed the job a cancellation. One that was stopped
    // while this command waited was meant to stay stopped.
    if (server.is_private || (needs_server && !has_seen_server_)) {
      connect_or_start_server(store_.home());
    } else if (phase == Phase::kQueued && !std::exchange(has_told_of_absence_, true)) {
      print_remark("the server has stopped, so the job waits for `covey server start`");
    }
  }

  bool await_through_server(const std::string& id, std::optional<Instant> deadline) {
    const Duration left =
        std::clamp<Duration>(deadline.value_or(Instant::max()) - now(), {}, kQuietWait);
    if (!watcher_) watcher_ = ServerClient::of_store(store_.home(), false);
    watcher_->set_patience({});
    try {
      watcher_->call({"GET", format("/jobs/{}?wait={}ms", id,
                                    std::chrono::ceil<std::chrono::milliseconds>(left).count())});
      return true;
    } catch (const Error& error) {
      if (stopped_peer(try_connect(server_socket(store_.home())).get())) tell_once(error.what());
      return false;
    }
  }

  Store store_{default_home()};
  std::map<std::string, JobClient> cancelling_;
  std::unique_ptr<Jobs> submitted_;
  Instant first_wait_ = Instant::max();
  bool has_told_of_stop_ = false;
  std::optional<ServerClient> watcher_;
  bool has_seen_server_ = false;
  bool has_told_of_absence_ = false;
};

}  // namespace

std::unique_ptr<Jobs> open_local_jobs() { return std::make_unique<LocalJobs>(); }

}  // namespace covey
