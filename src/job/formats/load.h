#pragma once

// From a file of any format to its jobs.

#include <optional>
#include <string>
#include <vector>

#include "job/formats/documents.h"
#include "job/formats/envsubst.h"
#include "job/formats/jsonnet/file_tree.h"

namespace covey {

struct Input {
  std::string name;  // As shown in errors.
  std::string bytes;
  std::string directory;     // Absolute: where the job's relative paths start.
  std::string default_name;  // For a job that gives none.
};

struct LoadOptions {
  Params set;
  std::optional<std::string> job;  // Only the job of this name.
  std::optional<std::string> ksonnet_environment;
  std::vector<Input> runtimes;
  EnvironmentLookup envsubst;  // Empty: placeholders stay.
  FileTree imports;
};

// `-` is standard input, and a directory stands for the job.yaml in it. Throws Error.
Input read_input(const std::string& path);

// In the order of the file. If there are none, `diagnostics` says why.
std::vector<LoadedJob> load_jobs(const Input& input, const LoadOptions& options,
                                 Diagnostics& diagnostics);

// Removes the templates, unless there is nothing else.
void drop_templates(std::vector<LoadedJob>& jobs);

// The input's one job, which may still have errors. Absent if it has none, or several.
std::optional<Job> load_job(const Input& input, const LoadOptions& options,
                            Diagnostics& diagnostics);

}  // namespace covey
