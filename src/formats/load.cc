#include "formats/load.h"

#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "formats/covey_reader.h"
#include "formats/encoding.h"
#include "formats/yaml_reader.h"
#include "os/file.h"
#include "spec/limits.h"
#include "spec/validate.h"

namespace covey {

Input read_input(const std::string& path) {
  namespace fs = std::filesystem;
  if (path == "-") {
    return {"<stdin>", read_all(STDIN_FILENO, kMaxSpecBytes + 1), fs::current_path(), "job"};
  }
  const std::string file = is_directory(path) ? (fs::path(path) / "job.yaml").string() : path;
  Input input{.name = file, .bytes = read_file(file, kMaxSpecBytes + 1)};
  // A pipe, as in `covey run <(...)`, has no directory of its own.
  const bool stored = fs::is_regular_file(file) && !file.starts_with("/dev/");
  const fs::path directory =
      stored ? fs::canonical(fs::absolute(file).parent_path()) : fs::current_path();
  input.directory = directory;
  const std::string stem = stored ? fs::path(file).stem().string() : "job";
  input.default_name = name_from(stem == "job" ? directory.filename().string() : stem);
  return input;
}

std::optional<Job> load_job(const Input& input, const LoadOptions& options,
                            Diagnostics& diagnostics) {
  const auto source = decode_source(input.name, input.bytes, diagnostics);
  if (!source) return std::nullopt;
  auto documents = parse_yaml(source, diagnostics);
  if (!documents) return std::nullopt;
  if (documents->empty() || !documents->front().is_map()) {
    diagnostics.error({documents->empty() ? Location{source} : documents->front().location},
                      documents->empty() ? "the file is empty" : "this is not a job spec",
                      "the shortest job is one line, like `command: python train.py`");
    return std::nullopt;
  }
  if (documents->size() > 1) {
    diagnostics.error({(*documents)[1].location}, "a second document starts here",
                      "keep one job in a file");
  }
  Job job = read_covey(std::move(documents->front()), options.set, diagnostics);
  job.directory = input.directory;
  if (job.name.empty()) job.name = input.default_name;
  return job;
}

}  // namespace covey
