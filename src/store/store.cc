#include "store/store.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "os/file.h"
#include "os/process_tree.h"
#include "os/system.h"
#include "spec/diagnostics.h"

namespace covey {
namespace {

constexpr size_t kIdLength = 8;
// Without the characters that people mistake for each other.
constexpr std::string_view kIdAlphabet = "abcdefghjkmnpqrstuvwxyz23456789";
constexpr size_t kIdLetters = 23;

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
  if (!index_)
    index_.emplace(exists_ ? home_ + "/index.db" : ":memory:", [this] { return scan(); });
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

Journal Store::create(const JobRecord& record, const Json& spec) {
  const JobDir dir = dir_of(record.id);
  try {
    if (!exists_) {
      make_directories(home_, 0700);
      write_file(home_ + "/format", format("{}\n", kStoreFormat));
      exists_ = true;
      index_.reset();
    }
    make_directories(home_ + "/jobs", 0700);
    if (mkdir(dir.path.c_str(), 0700) != 0) throw_errno("cannot create " + dir.path);
  } catch (const Error& error) {
    throw Error(format("{}; COVEY_HOME chooses where jobs are kept", error.what()));
  }
  try {
    Journal journal(dir);
    make_directories(record.output);
    if (access(record.output.c_str(), W_OK) != 0) throw_errno("cannot write to " + record.output);
    write_record(dir, record, spec);
    index().put({record.id, record.name, record.created});
    index_.reset();  // A SQLite connection must not cross the fork that comes next.
    return journal;
  } catch (const Error&) {
    remove_tree(dir.path);
    throw;
  }
}

std::optional<std::string> Store::try_resolve(const std::string& reference) {
  if (reference.empty()) return std::nullopt;
  if (could_be_id(reference) && exists(dir_of(reference).record())) return reference;
  for (;;) {
    std::optional<std::string> id;
    if (reference == "last") {
      for (const IndexRow& row : index().page(nullptr, 1)) id = row.id;
    } else {
      id = index().newest_named(reference);
    }
    const Strings ids = id ? Strings{*id} : index().ids_starting_with(reference, 5);
    if (ids.empty()) return std::nullopt;
    if (ids.size() > 1) {
      throw Error(format("{} is the start of several ids: {}", quote(reference), join(ids, ", ")));
    }
    if (exists(dir_of(ids.front()).record())) return ids.front();
    index().remove(ids.front());  // Its directory was deleted by hand.
  }
}

std::string Store::resolve(const std::string& reference) {
  if (auto id = try_resolve(reference)) return *id;
  Strings names;
  for (const IndexRow& row : index().page(nullptr, 100)) names.push_back(row.name);
  if (names.empty()) throw Error(format("there is no job {}: none has run yet", quote(reference)));
  const auto near = nearest(reference, names);
  throw Error(format("there is no job {}; {}", quote(reference),
                     near ? format("did you mean {}?", quote(*near)) : "`covey ls` lists them"));
}

JobView Store::load(const std::string& id) const {
  JobView job{dir_of(id), read_record(dir_of(id))};
  Replay replay = replay_journal(job.dir, job.record.charter);
  // The agents clean up after a dead supervisor. This is for when they were killed with it.
  if (replay.supervisor_died) kill_processes_marked("COVEY_JOB=" + id);
  job.state = std::move(replay.state);
  if (is_final(job.state.phase) && !job.state.started) job.state.ended = job.record.created;
  return job;
}

void Store::list(const std::function<bool(const Json&)>& visit,
                 const std::function<void(const std::string&)>& complain) {
  constexpr int kPageSize = 200;
  for (auto rows = index().page(nullptr, kPageSize); !rows.empty();
       rows = index().page(&rows.back(), kPageSize)) {
    for (IndexRow& row : rows) {
      if (!exists(dir_of(row.id).record())) {
        index().remove(row.id);
        continue;
      }
      Json summary = Json::parse(row.summary, nullptr, false);
      if (!summary.is_object()) {
        try {
          const JobView job = load(row.id);
          summary = summary_json(job, now());
          row.summary = dump(summary);
          if (is_final(job.state.phase)) index().put(row);
        } catch (const Error& error) {
          complain(error.what());
          continue;
        }
      }
      if (!visit(summary)) return;
    }
  }
}

void Store::remove(const std::string& id) {
  // The record first: without it the job is gone, however far the rest gets.
  remove_tree(dir_of(id).record());
  index().remove(id);
  remove_tree(dir_of(id).path);
}

}  // namespace covey
