#pragma once

// Files through a gate. Failures throw Error.

#include <string>

#include "base/json_fwd.h"
#include "os/fd.h"

namespace covey {

// The file appears whole or not at all. Threads may send the same `file` at once.
void put_file(const Fd& gate, int file, const std::string& path);
// `archive` is a snapshot. Its files join those of the directory.
void put_archive(const Fd& gate, int archive, const std::string& directory);
// `there` may be one file, which then arrives within `here`. Links are never followed.
void get_tree(const Fd& gate, const std::string& there, const std::string& here);

// The gate's side of these.
void serve_put(const Fd& visitor, const Json& request);
void serve_get(const Fd& visitor, const Json& request);

}  // namespace covey
