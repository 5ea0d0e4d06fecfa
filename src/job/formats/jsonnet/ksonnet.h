#pragma once

// Evaluates a component of a ksonnet app as `ks show` would. Failures throw Error.

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "job/formats/jsonnet/evaluator.h"
#include "job/spec/params.h"

namespace covey {

struct KsonnetApp {
  std::string root;
  std::string params_file;  // Empty if there is none.
  std::string environment_directory;
  std::string server;
  std::string cluster_namespace = "default";
};

// Absent if the program is no component. Without `environment`, the app's `default` is used.
std::optional<KsonnetApp> find_ksonnet_app(const JsonnetProgram& component,
                                           const std::optional<std::string>& environment);

std::string evaluate_component(const KsonnetApp& app, JsonnetProgram component, const Params& set);

// `text` as a value of the type that `usual` has. With none, whatever JSON it is, or else a string.
Json typed_like(const Json& usual, const std::string& name, const std::string& text);

}  // namespace covey
