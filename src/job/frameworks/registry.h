#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/text.h"
#include "job/frameworks/plugin.h"

namespace covey {

struct BuiltIn {
  std::string_view name;
  std::unique_ptr<Plugin> (*make)();
  std::string_view package;  // In Python. A plugin that has one is a framework.
  std::string_view needs;    // A general plugin that it brings along, beyond `env` and `svc`.

  bool is_framework() const { return !package.empty(); }
};

// In the order in which they are applied.
std::span<const BuiltIn> built_in_plugins();

// What `framework` takes.
Strings framework_names();

std::unique_ptr<Plugin> make_env_plugin();
std::unique_ptr<Plugin> make_svc_plugin();
std::unique_ptr<Plugin> make_ssh_plugin();
std::unique_ptr<Plugin> make_pytorch_plugin();
std::unique_ptr<Plugin> make_tensorflow_plugin();
std::unique_ptr<Plugin> make_mpi_plugin();
std::unique_ptr<Plugin> make_xgboost_plugin();
std::unique_ptr<Plugin> make_jax_plugin();
std::unique_ptr<Plugin> make_paddle_plugin();
std::unique_ptr<Plugin> make_mxnet_plugin();
std::unique_ptr<Plugin> make_ray_plugin();
std::unique_ptr<Plugin> make_actors_plugin();

}  // namespace covey
