#pragma once

#include <map>
#include <string>

#include "base/json_fwd.h"
#include "base/text.h"
#include "base/time.h"
#include "core/lifecycle/charter.h"
#include "runtime/job_dir.h"

namespace covey {

// Ends the output of a submission whose jobs have no ids yet. Each job's id takes its place.
inline constexpr const char* kIdToCome = "{id}";

// What is known of a job when it is created. It never changes, and holds no secret.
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
  std::string group;  // Its sweep.
  unsigned uid = 0;
  unsigned gid = 0;

  bool is_submitted() const { return !queue.empty(); }
};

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
