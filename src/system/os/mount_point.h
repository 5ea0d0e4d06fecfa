#pragma once

// The empty directories and files that Covey makes on a disk in order to mount over them.
//
// Removing one would unmount it in every namespace, so whoever mounts there holds a shared lock on
// it, and the last to leave removes it. They are told from the user's own by their mode, which has
// the sticky bit and lets only the owner write.

#include <string>
#include <vector>

#include "system/os/fd.h"

namespace covey {

bool is_made_mount_point(const std::string& path);

// Makes `path` and its parents where they are missing. What Covey has made of them, now or earlier,
// stays for as long as the result is open. Throws Error.
std::vector<Fd> hold_mount_point(const std::string& path, bool is_directory);

// Removes those of `path` and its parents that Covey made, that are empty and that nobody holds.
void remove_mount_point(const std::string& path);

}  // namespace covey
