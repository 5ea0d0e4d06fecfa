#pragma once

#include <string>

#include "cli/jobs.h"

namespace covey {

// Shows the logs of a pipeline's or a sweep's jobs, each line under the name of its step or trial.
// With `showing.follow` it also says how each ends, and returns once the group has ended.
void show_group_logs(Jobs& jobs, const std::string& id, const LogShowing& showing);

// Follows a group or one job as `run` does, with the closing message. Returns the exit code.
int follow_to_end(Jobs& jobs, const std::string& id, std::optional<int> tail,
                  bool logs_go_to_stderr = false);

}  // namespace covey
