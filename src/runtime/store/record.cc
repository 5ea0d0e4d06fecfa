#include "runtime/store/record.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"
#include "system/os/file.h"

namespace covey {

COVEY_JSON_MEMBERS(GitState, commit, is_dirty)
COVEY_JSON_MEMBERS(SameCode, commits, as_job, checked)
COVEY_JSON_MEMBERS(TimeSpan, started, ended)
COVEY_JSON_MEMBERS(OwnDirectory, path, span, others, snapshot, is_snapshot_stale)
COVEY_JSON_MEMBERS(EarlierJob, id, step, output, own_directory)
COVEY_JSON_MEMBERS(JobRecord, id, name, framework, target, host, file, directory, output, created,
                   charter, ranks, labels, params, queue, priority, owner, group, uid, gid, origin,
                   workdir_from, carry_on, step, awaits, after, inputs, command, git, same_code,
                   in_place)

std::vector<EarlierJob> JobRecord::starts_with() const {
  std::vector<EarlierJob> jobs = after;
  if (!workdir_from.empty() && std::ranges::count(jobs, workdir_from, &EarlierJob::id) == 0)
    jobs.push_back({.id = workdir_from, .is_carried_on = true});
  return jobs;
}

Json lasting_variables(const Strings& environment) {
  constexpr std::array<std::string_view, 10> kNames{
      "PATH",      "PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX",
      "CUDA_HOME", "KUBECONFIG", "SLURM_CONF",      "LANG",        "COVEY_SNAPSHOT_OF"};
  Json variables = Json::object();
  for (const std::string& entry : environment) {
    const std::string name = entry.substr(0, entry.find('='));
    if (name != entry && std::ranges::count(kNames, name) > 0)
      variables[name] = entry.substr(name.size() + 1);
  }
  return variables;
}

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
