#pragma once

#include <string>

#include "spec/job.h"

namespace covey {

// Fetches one commit into `directory`, with the user's own git and credentials. A relative URL
// starts at `base`. Throws Error.
void check_out(const GitCode& code, const std::string& base, const std::string& directory);

// The URL without a user name or password, for showing and storing.
std::string without_credentials(const std::string& url);

}  // namespace covey
