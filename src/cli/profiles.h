#pragma once

// A site's settings, kept apart from job files.

#include <string>

#include "job/spec/job.h"

namespace covey {

// $COVEY_CONFIG, or covey/config.yaml in the XDG configuration directory.
std::string config_path();

// What --on takes: the types of target, and the user's profiles. Throws Error.
Strings target_names();

// Sends the job to a type of target, or to a profile. The file's own options stay if they are for
// that type, and a profile's replace them one by one.
void aim_at(Job& job, const std::string& target, const Place& place, Diagnostics& diagnostics);

}  // namespace covey
