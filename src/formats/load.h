#pragma once

// From a file of any format to a Job.

#include <optional>
#include <string>

#include "spec/diagnostics.h"
#include "spec/job.h"
#include "spec/params.h"

namespace covey {

struct Input {
  std::string name;  // As shown in errors.
  std::string bytes;
  std::string directory;     // Absolute: where the job's relative paths start.
  std::string default_name;  // For a job that gives none.
};

struct LoadOptions {
  Params set;
};

// `-` is standard input, and a directory stands for the job.yaml in it. Throws Error.
Input read_input(const std::string& path);

// Absent if the input holds no job at all. Otherwise the job may still have errors.
std::optional<Job> load_job(const Input& input, const LoadOptions& options,
                            Diagnostics& diagnostics);

}  // namespace covey
