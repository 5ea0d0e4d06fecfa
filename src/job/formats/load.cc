#include "job/formats/load.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "job/formats/encoding.h"
#include "job/formats/jsonnet/jsonnet.h"
#include "job/formats/yaml_reader.h"
#include "job/spec/limits.h"
#include "job/spec/validate.h"
#include "system/os/file.h"

namespace covey {
namespace {

std::optional<std::vector<Node>> parse(const std::shared_ptr<const Source>& source,
                                       const LoadOptions& options, Diagnostics& diagnostics) {
  // kubectl lets the last of two equal keys win, and published manifests rely on it.
  auto documents = parse_yaml(source, diagnostics, is_foreign);
  if (documents && options.envsubst) {
    for (Node& document : *documents)
      substitute_environment(document, options.envsubst, diagnostics);
  }
  return documents;
}

Strings names_of_jobs(const std::vector<LoadedJob>& jobs) {
  Strings names;
  for (const LoadedJob& loaded : jobs) names.push_back(loaded.job.name);
  return names;
}

void keep_named(const std::string& name, std::vector<LoadedJob>& jobs, Diagnostics& diagnostics) {
  const Strings names = names_of_jobs(jobs);
  std::erase_if(jobs, [&](const LoadedJob& loaded) { return loaded.job.name != name; });
  if (jobs.empty())
    diagnostics.error({{}, "--job"}, "the file has no job " + quote(name), suggest(name, names));
}

}  // namespace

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

std::vector<LoadedJob> load_jobs(const Input& input, const LoadOptions& options,
                                 Diagnostics& diagnostics) {
  const auto source = decode_source(input.name, input.bytes, diagnostics);
  if (!source) return {};
  std::string directory = input.directory;
  Params set = options.set;
  std::optional<std::vector<Node>> documents;
  if (!is_jsonnet(*source)) {
    if (options.ksonnet_environment) {
      diagnostics.error({{}, "--env"},
                        "expects NAME=VALUE, unless the file is a ksonnet component");
    }
    documents = parse(source, options, diagnostics);
  } else if (auto result = run_jsonnet(source, directory, options.imports, set,
                                       options.ksonnet_environment, diagnostics)) {
    directory = result->directory;
    set = result->unused;
    documents = parse(std::make_shared<Source>(Source{input.name + " (its output)", result->json}),
                      options, diagnostics);
  }
  if (!documents) return {};

  std::vector<Node> runtimes;
  for (const Input& file : options.runtimes) {
    const auto text = decode_source(file.name, file.bytes, diagnostics);
    auto more = text ? parse(text, options, diagnostics) : std::nullopt;
    if (more) std::ranges::move(*more, std::back_inserter(runtimes));
  }
  std::vector<LoadedJob> jobs =
      read_documents(std::move(*documents), std::move(runtimes), set, diagnostics);
  if (jobs.empty() && !diagnostics.has_errors()) {
    diagnostics.error({{source}}, "the file is empty",
                      "the shortest job is one line, like `command: python train.py`");
  }
  for (LoadedJob& loaded : jobs) {
    loaded.job.directory = directory;
    if (loaded.job.name.empty()) loaded.job.name = input.default_name;
  }
  if (options.job && !jobs.empty()) keep_named(*options.job, jobs, diagnostics);
  return jobs;
}

void drop_templates(std::vector<LoadedJob>& jobs) {
  const auto is_template = [](const LoadedJob& loaded) { return loaded.job.is_template; };
  if (!std::ranges::all_of(jobs, is_template)) std::erase_if(jobs, is_template);
}

std::optional<Job> load_job(const Input& input, const LoadOptions& options,
                            Diagnostics& diagnostics) {
  std::vector<LoadedJob> jobs = load_jobs(input, options, diagnostics);
  drop_templates(jobs);
  if (jobs.empty()) return std::nullopt;
  if (jobs.size() > 1) {
    const std::string names = join(names_of_jobs(jobs), ", ");
    diagnostics.error({jobs[1].job.where("").location}, format("the file has {} jobs", jobs.size()),
                      "pick one with --job NAME, from " + quote(names));
    return std::nullopt;
  }
  diagnostics.absorb(jobs.front().diagnostics);
  return std::move(jobs.front().job);
}

}  // namespace covey
