#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/text.h"
#include "job/formats/jsonnet/file_tree.h"

namespace covey {

struct JsonnetProgram {
  std::string file;  // Imports start beside it, and errors name it.
  std::string code;
  FileTree files;
  Strings search_path;
  std::map<std::string, std::string> external_code;
  std::map<std::string, std::string> arguments;  // Code, for a program that is a function.
};

// Returns JSON. `k.libsonnet` is Covey's own. Throws Error with Jsonnet's message.
std::string evaluate_jsonnet(const JsonnetProgram& program);

// Runs `work` in a process of its own, within the limits of time and memory for a Jsonnet program,
// and returns its result or throws its Error.
std::string within_jsonnet_limits(const std::function<std::string()>& work);

}  // namespace covey
