#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/carry_on.h"
#include "cli/commands.h"
#include "cli/foreground_supervisor.h"
#include "cli/job_client.h"
#include "cli/job_input.h"
#include "cli/outcome.h"
#include "cli/run_on_server.h"
#include "cli/signal_relay.h"
#include "cli/terminal.h"
#include "job/formats/covey_writer.h"
#include "job/frameworks/planner.h"
#include "job/spec/restarts.h"
#include "runtime/store/code_changes.h"
#include "runtime/store/inheritance.h"
#include "runtime/store/provenance.h"
#include "runtime/store/revival.h"
#include "runtime/store/workdir.h"
#include "runtime/supervisor/supervision.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/host/checkout.h"
#include "targets/host/host_job.h"
#include "targets/host/job_files.h"
#include "targets/order.h"
#include "targets/registry.h"

namespace covey {
namespace {

// If that fails, there never was a job.
void prepare_workdir(const JobInput::Prepared& job, const Job& spec, const JobRecord& record,
                     Store& store) {
  const std::string& id = record.id;
  const JobDir dir = store.dir_of(id);
  try {
    if (spec.code) {
      print_remark("fetching " + printable(without_credentials(spec.code->url)));
      check_out(*spec.code, spec.directory, dir.code());
      note_git_state(dir, dir.code());
      note_code(dir, -1);
      mark_workdir(dir);
      drop_deleted_code(dir, record.starts_with());
    }
    fetch_results_of(record.starts_with(), dir);
    if (job.target.uses_this_machine) start_with_results_of(record.starts_with(), spec, dir);
  } catch (const Error&) {
    remove_tree(dir.code());
    store.remove(id);
    rmdir(store.default_output(id).c_str());
    throw;
  }
}

std::string describe_roles(const Job& job) {
  Strings roles;
  for (const Role& role : job.roles) {
    std::string text = format("{} {}", role.replicas, role.name);
    if (role.process_count() > 1) text += format(" x {} processes", role.process_count());
    if (role.replicas > 0) roles.push_back(std::move(text));
  }
  return join(roles, ", ") + (restarts_without_limit(job)
                                  ? "; it restarts without limit, unless --retries sets one"
                                  : "");
}

pid_t fork_supervisor(const JobInput::Prepared& prepared, Supervision supervision) {
  std::vector<int> keep = prepared.job->descriptors();
  keep.insert(keep.end(),
              {supervision.journal.fd(), supervision.listener.get(), supervision.owner});
  if (supervision.lifeline) keep.insert(keep.end(), {STDIN_FILENO, supervision.lifeline.get()});
  const pid_t pid = fork_process("covey", keep, [&] {
    // Out of the terminal's reach: what Ctrl-C means is for `covey run` to say.
    setsid();
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) (void)::signal(signal, SIG_DFL);
    if (!prepared.target.uses_this_machine) SignalRelay::release_signals();
    prepared.job->carry(std::move(supervision));
    return kExitSuccess;
  });
  prepared.job->release_descriptors();
  return pid;
}

// What a later command needs to replace the supervisor of a job that this one leaves behind.
void keep_order_of(const JobInput::Prepared& prepared, const JobRecord& record,
                   const RunOptions& options, const JobDir& dir) {
  const SubmissionContext context{.environment = current_environment(),
                                  .runs_in_place = true,
                                  .volumes = options.volumes,
                                  .container = options.engine.has_value(),
                                  .mounts_workdir = !options.workdir.empty(),
                                  .hides_gpus = options.hides_gpus,
                                  .entry_point = options.entry_point};
  keep_order(dir, encode_launch_order({.directory = dir.path,
                                       .record = record,
                                       .spec = dump(write_covey(prepared.written)),
                                       .context = context,
                                       .is_takeover = true}));
}

// Whoever detaches may be about to close the laptop.
void await_handover(const PreparedJob& job, Store& store, const std::string& id) {
  SignalRelay::release_signals();
  for (const Instant give_up = now() + std::chrono::seconds(20); job.needs_this_machine();
       usleep(20'000)) {
    const State state = store.load(id).state;
    if (is_final(state.phase)) return;
    if (state.attempt == 0 && now() < give_up) continue;
    if (job.needs_this_machine())
      print_remark(state.attempt > 0
                       ? "the job is supervised here, and ends with this machine or allocation"
                       : "the cluster has not taken the job over yet; keep this "
                         "machine on until `covey status` shows an attempt");
    return;
  }
}

class Run final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> all = input_.arguments();
    all.push_back({"-d,--detach", &detach_, "Print the job's id and leave it running"});
    all.push_back({"--json", &json_, "Print the job's status at the end; its logs go to stderr"});
    return all;
  }

  Strings* trailing_words() override { return input_.trailing_words(); }

  int run() override {
    Store store(default_home());
    const std::string id = new_job_id();
    const JobInput::Prepared job = input_.prepare(store, id, Purpose::kRun);
    if (job.is_workflow) return run_on_server(input_, detach_, json_);
    if (!job.job) return kExitBadInput;
    const JobDir dir = store.dir_of(id);
    const bool runs_here = job.target.uses_this_machine;
    job.job->verify();
    for (const std::string& line : job.job->remarks()) print_remark(line);
    const Gang& gang = job.job->gang();
    const Job& spec = gang.job;
    JobRecord record = record_of(gang);
    record.id = id;
    record.file = input_.file();
    record.output = job.job->output();
    record.created = now();
    record.origin = dump(input_.origin(spec));
    record.workdir_from = job.workdir_from;
    record.in_place = !spec.code && job.target.shares_files;
    if (!has_secret_params(spec))
      record.carry_on = carry_on_line("run", arguments(), *trailing_words());

    if (!spec.code && job.workdir_from.empty()) SignalRelay::hold_signals();
    Supervision supervision{dir, Lifecycle(record.charter),
                            store.create(record, Json::parse(stored_form_of(job.written)))};
    prepare_workdir(job, spec, record, store);
    SignalRelay::hold_signals();
    supervision.listener = try_listen(dir.control());
    if ((detach_ || !runs_here) && job.job->is_prepared_again())
      keep_order_of(job, record, input_.run_options(true), dir);
    // After the fork, so that the job does not wait for git.
    const auto note_origin = [&] {
      if (spec.code) return;
      const std::string directory = job.written.absolute(job.written.workdir);
      note_code_names(dir, directory);
      note_git_state(dir, directory);
    };
    if (detach_) {
      fork_supervisor(job, std::move(supervision));
      note_origin();
      if (!runs_here) await_handover(*job.job, store, id);
      return report_detached(store, record);
    }
    // A job on a cluster outlives this command.
    Fd ours = runs_here ? Fd() : try_connect(dir.control());
    if (!ours) std::tie(ours, supervision.lifeline) = make_socket_pair();
    std::optional<ForegroundSupervisor> foreground;
    if (runs_here) {
      foreground.emplace(std::move(supervision),
                         [&](Supervision next) { return fork_supervisor(job, std::move(next)); });
    } else {
      fork_supervisor(job, std::move(supervision));
    }
    std::future<void> origin_noted = std::async(std::launch::async, note_origin);
    JobClient client(store, id, std::move(ours));
    if (foreground) client.replace_supervisors_with([&] { return foreground->replace(); });
    const SignalRelay relay(client.connection(), !runs_here);
    remark(format("started {} ({}){}: {}", printable(spec.name), id,
                  runs_here ? "" : " on " + record.target, describe_roles(spec)));
    const JobView view = follow(client, dir);
    origin_noted.wait();
    const Json ended = status_json(view, now());
    // Agents that have containers to remove must be left to finish.
    if (foreground && !foreground->await_exit() && job.job->leaves_only_processes())
      kill_descendants();
    remark(closing_message(ended, wants_colour(STDERR_FILENO)));
    if (json_) write(STDOUT_FILENO, dump(ended) + "\n");
    const int signal = SignalRelay::interruption();
    return signal != 0 ? 128 + signal : exit_code_for(ended);
  }

 private:
  int report_detached(Store& store, const JobRecord& record) const {
    print_remark(format("started {} ({}); `covey attach {}` follows it", printable(record.name),
                        record.id, record.id));
    if (json_) {
      print_json(summary_json(store.load(record.id), now()));
    } else {
      print_data(record.id + "\n");
    }
    return kExitSuccess;
  }

  JobView follow(JobClient& client, const JobDir& dir) {
    const Outlet errors = outlet_for(STDERR_FILENO);
    LogReader reader({dir}, {});
    LogPrinter printer({json_ ? errors : outlet_for(STDOUT_FILENO), errors, errors},
                       [this](int fd, std::string_view text) { write(fd, text); });
    const JobClient::Logs logs{reader, printer, [this] { return broken_.size() < 2; }};
    return client.await_end(std::nullopt, &logs);
  }

  // An output that fails is dropped. The job goes on, and its logs are kept.
  void write(int fd, std::string_view text) {
    if (!broken_.contains(fd) && !SignalRelay::write(fd, text)) broken_.insert(fd);
  }

  void remark(const std::string& text) { write(STDERR_FILENO, format_remark(text)); }

  JobInput input_;
  bool detach_ = false;
  bool json_ = false;
  std::set<int> broken_;
};

}  // namespace

const CommandEntry kRunCommand{
    "run", "Run a job here, over ssh, on Kubernetes or on Slurm",
    "  covey run job.yaml --set lr=0.01\n"
    "  covey run -f pytorch -n 4 -- python train.py\n"
    "  covey run job.yaml --output last     # carry on from the last run's checkpoints\n"
    "  covey run --detach job.yaml --on kubernetes",
    make_command<Run>};

}  // namespace covey
