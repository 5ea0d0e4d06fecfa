#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "base/text.h"
#include "base/time.h"
#include "core/lifecycle/charter.h"
#include "runtime/job_dir.h"

namespace covey {

// Ends the output of a submission whose jobs have no ids yet. Each job's id takes its place.
inline constexpr const char* kIdToCome = "{id}";

struct GitState {
  std::string commit;
  bool is_dirty = false;
};

// What keeps the code of a submission's jobs the same, where no snapshot does.
struct SameCode {
  // Names the folder in which they note the commit that each git `ref` came to. May be empty.
  std::string commits;
  // For a rerun in the user's directory: the earlier job, and when its code was found unchanged.
  std::string as_job;
  Instant checked;
};

struct TimeSpan {
  Instant started;
  Instant ended;
};

// Where and when jobs have worked that leave no results; see own_directory.h.
struct OwnDirectory {
  std::string path;
  TimeSpan span;
  std::vector<TimeSpan> others;    // Of the jobs that have worked there meanwhile or since.
  std::string snapshot;            // The later job's. May be empty.
  bool is_snapshot_stale = false;  // It is of this directory, from before the end.
};

struct EarlierJob {
  std::string id;
  std::string step;            // Its name in a pipeline, if it has one.
  std::string output;          // Only where that is to be copied.
  bool is_carried_on = false;  // Under --output, where the user's edits win over its results.
  std::optional<OwnDirectory> own_directory;
};

// What is known of a job when it is created. It holds no secret, and changes only when a job that
// was held is released.
struct JobRecord {
  std::string id;
  std::string name;
  std::string framework;
  std::string target;
  std::string host;
  std::string file;       // Empty for a job given on the command line.
  std::string directory;  // Where the spec's relative paths start.
  std::string output;
  Instant created;
  Charter charter;
  int ranks = 0;
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> params;
  // Of a job of `covey run`, as JSON: the keys of a submission that would run it again.
  std::string origin;
  std::string workdir_from;  // The job whose results it starts with. May be empty.
  // A shell line that runs it again with `--output` and kIdToCome. Empty if none is known.
  std::string carry_on;

  // The rest is for a server's jobs.
  std::string queue;
  int priority = 0;
  std::string owner;
  std::string group;  // Its sweep or pipeline.
  unsigned uid = 0;
  unsigned gid = 0;
  std::string step;
  // What keeps it out of its queue, in words. Empty unless it is held.
  std::string awaits;
  // The jobs that it waits for, and once it is released those whose results it starts with.
  std::vector<EarlierJob> after;
  std::vector<EarlierJob> inputs;  // Steps whose output it cannot see, and gets a copy of.

  std::string command;
  std::optional<GitState> git;  // If it was known beforehand; see provenance.h.
  std::optional<SameCode> same_code;
  bool in_place = false;  // It works in the user's own directory, and so leaves no results.

  std::vector<EarlierJob> starts_with() const;

  bool is_submitted() const { return !queue.empty(); }
};

void to_json(Json& json, const GitState& value);
void from_json(const Json& json, GitState& value);
void to_json(Json& json, const SameCode& value);
void from_json(const Json& json, SameCode& value);
void to_json(Json& json, const JobRecord& value);
void from_json(const Json& json, JobRecord& value);

// Of NAME=value entries, those that say where programs are and are no secret, as an object. They
// are all that is kept of a job's environment, for running it again.
Json lasting_variables(const Strings& environment);

// `spec` is the job in Covey's own format, stored beside the record.
void write_record(const JobDir& dir, const JobRecord& record, const Json& spec);

// Throws Error.
JobRecord read_record(const JobDir& dir);

}  // namespace covey
