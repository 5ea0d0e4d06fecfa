#include "runtime/store/store.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/store/job_table_file.h"
#include "runtime/store/revival.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/process_tree.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr size_t kIdLength = 8;
// Without the characters that people mistake for each other.
constexpr std::string_view kIdAlphabet = "abcdefghjkmnpqrstuvwxyz23456789";
constexpr size_t kIdLetters = 23;

// There while the index lacks a job that was made on a compute node.
constexpr const char* kUnindexed = "/unindexed";

// It may see the store over NFS, where SQLite cannot be shared between machines.
bool is_compute_node() { return get_env("SLURMD_NODENAME").has_value(); }

bool could_be_id(std::string_view text) {
  return text.size() == kIdLength && text.find_first_not_of(kIdAlphabet) == std::string_view::npos;
}

}  // namespace

std::string default_home() {
  if (const auto home = get_env("COVEY_HOME"); home && !home->empty()) return absolute_path(*home);
  if (const auto state = get_env("XDG_STATE_HOME"); state && state->starts_with('/')) {
    return *state + "/covey";
  }
  if (const auto home = get_env("HOME"); home && home->starts_with('/')) {
    return *home + "/.local/state/covey";
  }
  throw Error("there is no home directory to keep jobs in; set COVEY_HOME");
}

void make_output(const std::string& output, unsigned mode) {
  if (!output.starts_with('/')) return;
  make_directories(output, mode);
  if (access(output.c_str(), W_OK) != 0) throw_errno("cannot write to " + output);
}

std::string new_job_id() {
  uint64_t bits = random_number();
  std::string id;
  while (id.size() < kIdLength) {
    // A letter first, so that the id is a DNS label and never reads as a number.
    const size_t choices = id.empty() ? kIdLetters : kIdAlphabet.size();
    id += kIdAlphabet[bits % choices];
    bits /= choices;
  }
  return id;
}

Store::Store(std::string home) : home_(std::move(home)) {
  const auto stated = try_read_file(home_ + "/format");
  exists_ = stated || is_directory(home_ + "/jobs");
  if (stated && parse_integer(trim(*stated)).value_or(0) > kStoreFormat) {
    throw Error(
        format("{} was written by a newer Covey (format {}, and this one reads {}); "
               "upgrade Covey, or set COVEY_HOME to another directory",
               home_, trim(*stated), kStoreFormat));
  }
}

Index& Store::index() {
  if (index_) return *index_;
  const bool is_on_disk = exists_ && !is_compute_node();
  index_.emplace(is_on_disk ? home_ + "/index.db" : ":memory:", [this] { return scan(); });
  if (is_on_disk && unlink((home_ + kUnindexed).c_str()) == 0) {
    for (const IndexRow& row : scan()) index_->put(row);
  }
  return *index_;
}

std::vector<IndexRow> Store::scan() const {
  std::vector<IndexRow> rows;
  for (const std::string& id : list_directory(home_ + "/jobs")) {
    if (!could_be_id(id) || !exists(dir_of(id).record())) continue;
    try {
      const JobRecord record = read_record(dir_of(id));
      rows.push_back({id, record.name, record.created});
    } catch (const Error&) {
      rows.push_back({id});  // So that `ls` mentions it and `rm` finds it.
    }
  }
  return rows;
}

JobTable* Store::job_table() {
  if (!job_table_ && has_had_job_table(home_)) job_table_.emplace(home_);
  return job_table_ ? &*job_table_ : nullptr;
}

void Store::consult_job_table(const std::function<void(JobTable&)>& ask) {
  try {
    if (job_table() != nullptr) ask(*job_table());
  } catch (const DamagedDatabase& damage) {
    if (insists_on_job_table_) throw;
    warn_of_damaged_job_table(damage);
  }
}

bool Store::is_run(const std::string& id) const {
  return could_be_id(id) && exists(dir_of(id).record());
}

void Store::create_home() {
  try {
    if (!exists_) {
      make_directories(home_, 0700);
      write_file(home_ + "/format", format("{}\n", kStoreFormat));
      exists_ = true;
      index_.reset();
    }
    if (is_directory(home_ + "/jobs")) return;
    make_directories(home_ + "/jobs", 0700);
    sync_directories_above(home_ + "/jobs");
  } catch (const Error& error) {
    throw Error(format("{}; COVEY_HOME chooses where jobs are kept", error.what()));
  }
}

Journal Store::create(const JobRecord& record, const Json& spec) {
  const JobDir dir = dir_of(record.id);
  create_home();
  if (mkdir(dir.path.c_str(), 0700) != 0) {
    throw Error(format("cannot create {}: {}; COVEY_HOME chooses where jobs are kept", dir.path,
                       error_text(errno)));
  }
  try {
    Journal journal(dir);
    make_output(record.output, record.output == default_output(record.id) ? 0700 : 0777);
    write_record(dir, record, spec);
    if (is_compute_node()) {
      write_file(home_ + kUnindexed, "");
    } else {
      index().put({record.id, record.name, record.created});
    }
    // A SQLite connection must not cross the fork that comes next.
    index_.reset();
    job_table_.reset();
    return journal;
  } catch (const Error&) {
    remove_tree(dir.path);
    throw;
  }
}

bool Store::has(const std::string& id) {
  bool found = is_run(id);
  if (!found && could_be_id(id)) consult_job_table([&](JobTable& jobs) { found = jobs.has(id); });
  return found;
}

JobView Store::load(const std::string& id) {
  JobView job = load_as_stored(id);
  // Before that, its code may still be arriving.
  if (job.state.attempt > 0 || is_final(job.state.phase)) mark_workdir_if_unmarked(id);
  return job;
}

JobView Store::load_as_stored(const std::string& id) {
  if (is_run(id)) return load_run(id);
  if (auto job = job_table() != nullptr ? job_table()->find(id) : std::nullopt)
    return view_of(std::move(*job));
  if (const auto group = find_group(id)) {
    throw AmbiguousJob(
        format("{0} is a {1}, and this is for one job; `covey status {0}` lists its jobs", id,
               group->kind()));
  }
  if (!has(id)) throw NoSuchJob(format("job {} has been removed", id));
  return load_run(id);
}

JobView Store::load_run(const std::string& id) const {
  JobView job{dir_of(id), read_record(dir_of(id))};
  if (exists(job.dir.deputy()) || try_read_link(job.dir.order())) {
    JournalReading reading = read_journal(job.dir, job.record.charter);
    const bool lives_on =
        reading.supervised || ((!reading.complete || exists(job.dir.deputy())) && revive(job.dir));
    if (lives_on && !reading.supervised) reading = read_journal(job.dir, job.record.charter);
    job.state = std::move(reading.state);
    if (lives_on && !reading.complete) return job;
    forget_order(job.dir);
  }
  Replay replay = replay_journal(job.dir, job.record.charter);
  // The agents clean up after a dead supervisor. This is for when they were killed with it.
  if (replay.supervisor_died) kill_processes_marked({"COVEY_JOB=" + id});
  job.state = std::move(replay.state);
  if (is_final(job.state.phase) && !job.state.started) job.state.ended = job.record.created;
  return job;
}

// Changes nothing: what becomes of a job whose supervisor has gone is for the server to record.
JobView Store::view_of(JobRow job) const {
  JobView view{dir_of(job.record.id), std::move(job.record), std::move(job.state)};
  if (!job.grant) return view;
  auto reading = try_read_journal(view.dir, view.record.charter);
  if (!reading ||
      (reading->state.attempt <= view.state.attempt && !is_final(reading->state.phase))) {
    view.state.phase = Phase::kStarting;
    view.state.pause.reset();
    if (reading) view.state.delay = reading->state.delay;
    return view;
  }
  Lifecycle lifecycle(view.record.charter, std::move(reading->state));
  view.needs_server =
      !reading->supervised && !reading->complete && !is_parked(lifecycle.state().phase);
  if (view.needs_server && job.grant->boot != boot_id() && !exists(view.dir.deputy()))
    lifecycle.apply(event_after_reboot(view.record.charter), reading->last_event);
  // What was asked of it while it was stopping.
  if (job.grant->intent == Intent::kRun) lifecycle.apply(ResumeRequested{}, reading->last_event);
  if (job.grant->intent == Intent::kSuspend && is_parked(lifecycle.state().phase))
    lifecycle.apply(SuspendRequested{job.grant->reason, false}, reading->last_event);
  view.state = lifecycle.state();
  return view;
}

Json Store::spec_of(const std::string& id) {
  if (const auto job =
          !is_run(id) && job_table() != nullptr ? job_table()->find(id) : std::nullopt) {
    return Json::parse(job_table()->documents(job->ticket).spec);
  }
  return Json::parse(read_file(dir_of(id).record())).value("spec", Json::object());
}

Json Store::origin_of(const JobRecord& record) {
  Json text = record.origin;
  if (const auto job = record.is_submitted() ? job_table()->find(record.id) : std::nullopt)
    text = Json::parse(job_table()->context_of(job->ticket)).value("origin", Json());
  const Json origin =
      text.is_string() ? Json::parse(text.get<std::string>(), nullptr, false) : Json();
  return origin.is_object() ? origin : Json::object();
}

}  // namespace covey
