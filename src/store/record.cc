#include "store/record.h"

#include "base/error.h"
#include "base/json.h"
#include "os/file.h"

namespace covey {

COVEY_JSON_MEMBERS(JobRecord, id, name, framework, target, host, file, directory, output, created,
                   charter, ranks, labels, params, queue, priority, owner, group, uid, gid)

void write_record(const JobDir& dir, const JobRecord& record, const Json& spec) {
  Json json = record;
  json["spec"] = spec;
  write_file(dir.record(), dump(json, 2) + "\n");
}

JobRecord read_record(const JobDir& dir) {
  try {
    auto record = Json::parse(read_file(dir.record())).get<JobRecord>();
    if (!record.id.empty()) return record;
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): reported below.
  }
  throw Error(dir.record() + " is damaged; `covey rm` removes the job");
}

}  // namespace covey
