#pragma once

#include <string>

#include "job/spec/job.h"
#include "runtime/agent/credentials.h"

namespace covey {

// Fetches one commit into `directory`, with the user's own git and credentials. A relative URL
// starts at `base`. All who pass one folder as `commits` get one commit for a `ref`. Throws Error.
void check_out(const GitCode& code, const std::string& base, const std::string& directory,
               const std::string& commits = {});

// Takes the credentials out of the job's git URL, and out of the parameters that put them there.
void drop_git_credentials(Job& job);

}  // namespace covey
