#include "targets/order.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_reader.h"
#include "runtime/results/staging.h"
#include "runtime/store/code_changes.h"
#include "runtime/store/commits.h"
#include "runtime/store/inheritance.h"
#include "runtime/store/left_out.h"
#include "runtime/store/provenance.h"
#include "runtime/store/store.h"
#include "runtime/store/workdir.h"
#include "runtime/supervisor/supervision.h"
#include "system/archives/archive.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "system/os/user.h"
#include "targets/file_export.h"
#include "targets/host/checkout.h"
#include "targets/host/container.h"
#include "targets/host/host_job.h"
#include "targets/host/job_files.h"
#include "targets/registry.h"

namespace covey {

COVEY_JSON_MEMBERS(SubmissionContext, unix_user, environment, secret_files, snapshot, runs_in_place,
                   volumes, container, mounts_workdir, hides_gpus, entry_point, origin, left_out,
                   sees_all_gpus)
COVEY_JSON_MEMBERS(GroupParents, memory, cpu)
COVEY_JSON_MEMBERS(LaunchOrder, directory, record, state, spec, context, gpus, control_groups,
                   is_takeover)

namespace {

// Less work than the fork that would keep the supervisor free meanwhile.
constexpr uint64_t kQuicklyUnpacked = uint64_t{64} << 10U;

void resume_by_note(const std::string& target, Supervision supervision) {
  const Charter charter = supervision.lifecycle.charter();
  JournalReading reading = read_journal(supervision.dir, charter);
  supervision.lifecycle = Lifecycle(charter, std::move(reading.state));
  supervision.last_event = reading.last_event;
  supervision.journal.begin_line();
  const Json note = Json::parse(read_file(supervision.dir.deputy()), nullptr, false);
  driver_named(target).resume(std::move(supervision), note.is_object() ? note : Json::object());
}

void close_on_exec(std::initializer_list<int> descriptors) {
  for (const int fd : descriptors) {
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) throw Error("only Covey itself runs this command");
  }
}

class OrderedJob {
 public:
  explicit OrderedJob(LaunchOrder order) : order_(std::move(order)), dir_{order_.directory} {}

  void run() {
    Supervision supervision{dir_, Lifecycle(order_.record.charter, order_.state),
                            Journal(Fd(kJournalFd)), Fd(kListenerFd)};
    supervision.journal.open_directories(dir_);
    const bool runs_here = capabilities_of(order_.record.target).uses_this_machine;
    try {
      read_job();
      if (runs_here) make_control_groups();
      note_left_out(dir_, order_.context.left_out);
      const bool has_note = exists(dir_.deputy());
      if (order_.is_takeover && !has_note) take_over(supervision);
      take_identity();
      if (has_note) {
        resume_by_note(order_.record.target, std::move(supervision));
        return;
      }
      // `covey run` has done both for its own.
      const bool is_new = order_.state.attempt == 0 && order_.record.is_submitted();
      const bool needs_code = is_new && (job_.code || !order_.context.snapshot.empty());
      const bool needs_results =
          is_new && (!order_.record.starts_with().empty() || !order_.record.inputs.empty());
      if (is_new && order_.context.runs_in_place && !job_.code && job_.ship_workdir)
        look_at_users_directory();
      if (!runs_here) {
        if (needs_code) fetch_code();
        if (needs_results) fetch_earlier_files();
        prepare();
        prepared_->verify();
        prepared_->carry(std::move(supervision));
        return;
      }
      if (needs_results ||
          (needs_code && (job_.code || file_size(kSnapshotFd) > kQuicklyUnpacked))) {
        supervision.prepare = [this, needs_code] {
          if (needs_code) fetch_code();
          fetch_earlier_files();
          start_with_results_of(order_.record.starts_with(), job_, dir_);
        };
        supervision.needed_to_prepare = {kSnapshotFd};
      } else if (needs_code) {
        fetch_code();
      }
      supervision.make_target = [this](EventLoop& loop, TargetListener& listener) {
        prepare();
        return prepared_->make_target(loop, listener);
      };
    } catch (const Error& error) {
      supervision.make_target = [error](EventLoop&, TargetListener&) -> std::unique_ptr<Target> {
        throw Error(error);
      };
    }
    supervision.wind_up = [this](const State& state) {
      if (state.attempt == 0 && !is_workdir_marked(dir_)) discard_code();
      return keep_results(dir_, order_.record.output, state);
    };
    supervise(std::move(supervision));
  }

 private:
  void read_job() {
    Diagnostics diagnostics;
    job_ = read_covey(node_from_json(Json::parse(order_.spec)), {}, diagnostics);
    throw_if_errors(diagnostics);
    job_.directory = order_.record.directory;
    if (job_.target.type != order_.record.target) job_.target = {order_.record.target};
    if (order_.context.runs_in_place || (job_.code && job_.code->mount_path.empty())) return;
    const auto move_into_code = [&](std::string& path) {
      if (!path.starts_with('/')) path = dir_.code() + "/" + path;
    };
    move_into_code(job_.workdir);
    for (Role& role : job_.roles) {
      if (!role.workdir.empty()) move_into_code(role.workdir);
    }
  }

  // The logs are the job's user's, who may have put links there.
  void take_over(Supervision& supervision) {
    supervision.take_over([this](const JobDir& dir) {
      const FileIdentity identity(order_.record.uid, order_.record.gid);
      repair_logs(dir);
    });
    order_.state = supervision.lifecycle.state();
  }

  void make_control_groups() {
    const GroupParents& parents = order_.control_groups;
    if (parents.memory.empty() && parents.cpu.empty()) return;
    raise_open_file_limit();
    for (size_t role = 0; role < job_.roles.size(); ++role) {
      const Resources& asked = job_.roles[role].resources;
      if (asked.cpu_millis == 0 && asked.memory_bytes == 0) continue;
      const std::optional<Elastic>& elastic = job_.roles[role].elastic;
      for (int index = 0; index < (elastic ? elastic->max : job_.roles[role].replicas); ++index) {
        const std::string name =
            control_group_prefix(order_.record.id) + std::to_string(groups_->size());
        groups_->try_emplace({role, index}, parents, name, asked.cpu_millis, asked.memory_bytes);
      }
    }
  }

  // In this order: a variable such as LD_PRELOAD must not be set while this process is root.
  void take_identity() const {
    if (const std::string& name = order_.context.unix_user; !name.empty()) {
      const auto account = find_account(name);
      if (!account || account->uid != order_.record.uid) {
        throw Error(format("the Unix user {} no longer exists", quote(name)));
      }
      become_user(*account);
    }
    replace_environment(order_.context.environment);
  }

  // What has arrived of it, before the job has run.
  void discard_code() const {
    for (const std::string& name : list_directory(dir_.code()))
      try_remove_tree(dir_.code() + "/" + name);
  }

  void fetch_code() const {
    discard_code();
    if (job_.code) {
      check_out(*job_.code, job_.directory, dir_.code(), commits_folder(home(), order_.record));
      note_git_state(dir_, dir_.code());
    } else {
      unpack_archive(kSnapshotFd, dir_.code());
    }
    std::future<void> noted = std::async(note_code, dir_, job_.code ? -1 : kSnapshotFd);
    mark_workdir(dir_);
    noted.get();
    drop_deleted_code(dir_, order_.record.starts_with());
  }

  std::string home() const { return parent_of(parent_of(dir_.path)); }

  void look_at_users_directory() const {
    const std::string directory = job_.absolute(job_.workdir);
    note_code_names(dir_, directory);
    const Strings edited = edits_while_waiting(home(), order_.record, directory);
    if (edited.empty()) return;
    throw Error(format(
        "{} has changed while this rerun waited: {}; `covey rerun --current-code` runs the code "
        "that is there now",
        directory, some_of(edited)));
  }

  void fetch_earlier_files() const {
    fetch_results_of(order_.record.starts_with(), dir_);
    try_remove_tree(dir_.inputs());
    const bool is_in_code = lies_within(job_.workdir, dir_.code());
    const std::string folder =
        format("{}{}/{}/", dir_.inputs(), is_in_code ? job_.workdir.substr(dir_.code().size()) : "",
               kInputsFolder);
    for (const EarlierJob& input : order_.record.inputs) {
      Strings remarks;
      receive_files(
          [&](const ByteSink& sink) {
            remarks = export_files({parent_of(dir_.path) + "/" + input.id}, input.output,
                                   {FileArea::kOutput}, sink);
          },
          folder + input.step);
      if (!remarks.empty())
        throw Error(format("cannot fetch the output of step {}: {}", input.step, remarks.front()));
    }
  }

  RunOptions options() const {
    const SubmissionContext& context = order_.context;
    RunOptions options{.volumes = context.volumes,
                       .workdir = context.mounts_workdir ? job_.absolute(job_.workdir) : "",
                       .entry_point = context.entry_point,
                       .hides_gpus = context.hides_gpus,
                       .queued = order_.record.is_submitted()};
    if (options.queued) options.allotment = {order_.gpus, context.secret_files};
    if (context.container) options.engine = find_container_engine();
    if (context.container && !options.engine) throw Error("neither podman nor docker is on PATH");
    return options;
  }

  void prepare() {
    if (order_.record.is_submitted()) close(kSnapshotFd);
    const std::string& output = order_.record.output;
    Diagnostics diagnostics;
    prepared_ = prepare_job({.job = job_,
                             .id = order_.record.id,
                             .dir = dir_,
                             .options = options(),
                             .stated_output = output,
                             .default_output = output,
                             .earlier_attempts = order_.state.attempt,
                             .is_under_way = !is_parked(order_.state.phase),
                             .starts_with = order_.state.attempt == 0 ? order_.record.starts_with()
                                                                      : std::vector<EarlierJob>(),
                             .groups = groups_},
                            diagnostics);
    throw_if_errors(diagnostics);
    make_output(output);
  }

  LaunchOrder order_;
  JobDir dir_;
  Job job_;
  std::shared_ptr<ReplicaGroups> groups_ = std::make_shared<ReplicaGroups>();
  std::unique_ptr<PreparedJob> prepared_;
};

}  // namespace

std::string control_group_prefix(const std::string& job) { return format("covey-{}-", job); }

std::string encode_launch_order(const LaunchOrder& order) {
  std::string bytes;
  Json::to_msgpack(order, bytes);
  return bytes;
}

int carry_out_order() {
  prctl(PR_SET_NAME, "covey");
  close_on_exec({kOrderFd, kJournalFd, kListenerFd});
  auto order = Json::from_msgpack(read_all(Fd(kOrderFd).get())).get<LaunchOrder>();
  if (order.record.is_submitted()) close_on_exec({kSnapshotFd});
  OrderedJob(std::move(order)).run();
  return kExitSuccess;
}

int revive_as_deputy(const JobDir& dir) {
  prctl(PR_SET_NAME, "covey");
  close_on_exec({kJournalFd, kListenerFd});
  const JobRecord record = read_record(dir);
  resume_by_note(record.target,
                 {dir, Lifecycle(record.charter), Journal(Fd(kJournalFd)), Fd(kListenerFd)});
  return kExitSuccess;
}

}  // namespace covey
