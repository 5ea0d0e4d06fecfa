#pragma once

// Volcano's Commands that have yet to be carried out, by the jobs that they name.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "targets/kubernetes/operator/step.h"

namespace covey {

std::string path_of_command(const Json& command);

class CommandTable {
 public:
  // `id` is the caller's name for the job, and empty once that has gone.
  void note_job(const Json& job, const std::string& id);

  // Returns the id of its job, if that is known.
  std::string add(const Json& command);
  void forget(const std::string& path);

  // One that was meant for an earlier job of that name comes back with no action.
  std::optional<JobCommand> first_for(const JobHead& job) const;

 private:
  struct Waiting {
    JobCommand command;
    std::string job;  // NAMESPACE/NAME.
    std::string job_uid;
    std::string created;
  };

  std::map<std::string, std::string> ids_;  // By NAMESPACE/NAME.
  std::vector<Waiting> waiting_;            // The oldest first.
};

}  // namespace covey
