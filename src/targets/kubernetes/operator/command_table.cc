#include "targets/kubernetes/operator/command_table.h"

#include <algorithm>

#include "targets/kubernetes/api/objects.h"

namespace covey {

std::string path_of_command(const Json& command) {
  return collection_path(kVolcanoBus, "commands", text_in(command, {"metadata", "namespace"})) +
         "/" + name_in(command);
}

void CommandTable::note_job(const Json& job, const std::string& id) {
  const std::string key = text_in(job, {"metadata", "namespace"}) + "/" + name_in(job);
  if (id.empty()) {
    ids_.erase(key);
  } else {
    ids_[key] = id;
  }
}

std::string CommandTable::add(const Json& command) {
  Waiting one{
      {path_of_command(command), uid_in(command), text_in(command, {"action"})},
      text_in(command, {"metadata", "namespace"}) + "/" + text_in(command, {"target", "name"}),
      text_in(command, {"target", "uid"}),
      text_in(command, {"metadata", "creationTimestamp"})};
  const auto job = ids_.find(one.job);
  forget(one.command.path);
  const auto place = std::ranges::upper_bound(waiting_, one.created, {}, &Waiting::created);
  waiting_.insert(place, std::move(one));
  return job == ids_.end() ? "" : job->second;
}

void CommandTable::forget(const std::string& path) {
  std::erase_if(waiting_, [&](const Waiting& one) { return one.command.path == path; });
}

std::optional<JobCommand> CommandTable::first_for(const JobHead& job) const {
  const auto found = std::ranges::find(waiting_, job.in_namespace + "/" + job.name, &Waiting::job);
  if (found == waiting_.end()) return std::nullopt;
  JobCommand command = found->command;
  if (!found->job_uid.empty() && found->job_uid != job.uid) command.action.clear();
  return command;
}

}  // namespace covey
