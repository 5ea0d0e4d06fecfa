#pragma once

// Files through a gate. Failures throw Error.

#include <string>

#include "base/json_fwd.h"
#include "base/text.h"
#include "os/fd.h"
#include "remote/wire.h"

namespace covey {

// The file appears whole or not at all. Threads may send the same `file` at once.
void put_file(const Fd& gate, int file, const std::string& path);
// `archive` is a snapshot. Its files join those of the directory.
void put_archive(const Fd& gate, int archive, const std::string& directory);
// `there` may be one file, which then arrives within `here`. Links are never followed. It
// tries a few times, and returns a remark for each file that could not be read.
Strings fetch_tree(const Dial& dial, const std::string& there, const std::string& here);

// The gate's side of these.
void serve_put(const Fd& visitor, const Json& request);
void serve_get(const Fd& visitor, const Json& request);

}  // namespace covey
