#pragma once

// Reads a job's files for `covey cp`, wherever they are.

#include <string>

#include "base/enum_names.h"
#include "base/json_fwd.h"
#include "runtime/job_dir.h"
#include "runtime/results/transfer.h"
#include "targets/host/file_request.h"

namespace covey {

// Whether `path` stays within the directory that it starts from.
bool is_inner_path(const std::string& path);

// As a tar stream. Returns remarks. Throws NoSuchPath before it has sent anything, or Error.
Strings export_files(const JobDir& dir, const std::string& output, const FileRequest& request,
                     const ByteSink& sink);

// `covey __export`, through which a server does that as the job's user. It reads an order on its
// input, sends the stream on its output, and then says how it went, as JSON, on its error output.
int export_as_ordered();

}  // namespace covey
