#pragma once

// A container's own file system goes with the container. What a job writes there is kept, apart
// from caches and what belongs to the system. From a pod it joins the working directory's results.

#include <string>

#include "runtime/results/file_list.h"

namespace covey {

inline constexpr const char* kContainerFolder = "container-root";

// `starts` are the directories in which the container's processes start. All paths are absolute.
bool is_container_result(const std::string& path, const Strings& starts);

// The files of this process's container that could be results, each to be sent into
// kContainerFolder. The .coveyignore of `workdir` applies to them under that name.
FileList list_container_root(const std::string& workdir, Strings starts);

// Moves the files in that folder of `workdir` back to their places. Returns the places that it left
// out, since they are mounts or this container cannot write there. Throws Error.
Strings restore_container_root(const std::string& workdir);

}  // namespace covey
