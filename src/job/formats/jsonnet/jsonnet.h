#pragma once

#include <optional>
#include <string>

#include "job/formats/jsonnet/file_tree.h"
#include "job/spec/diagnostics.h"
#include "job/spec/params.h"

namespace covey {

// By the file's extension or, for one that has none, its first word.
bool is_jsonnet(const Source& source);

struct JsonnetResult {
  std::string json;
  std::string directory;  // A ksonnet app's root, or else the one that was given.
  Params unused;          // What the program has no use for.
};

// Evaluates a ksonnet component or plain Jsonnet. `directory` is where its file is.
std::optional<JsonnetResult> run_jsonnet(const std::shared_ptr<const Source>& source,
                                         const std::string& directory, FileTree files,
                                         const Params& set,
                                         const std::optional<std::string>& environment,
                                         Diagnostics& diagnostics);

}  // namespace covey
