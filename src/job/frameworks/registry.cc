#include "job/frameworks/registry.h"

#include <array>

namespace covey {

std::span<const BuiltIn> built_in_plugins() {
  static constexpr auto kPlugins = std::to_array<BuiltIn>({
      {"env", make_env_plugin},
      {"svc", make_svc_plugin},
      {"ssh", make_ssh_plugin},
      {"pytorch", make_pytorch_plugin, "torch"},
      {"tensorflow", make_tensorflow_plugin, "tensorflow"},
      {"mpi", make_mpi_plugin, "mpi4py", "ssh"},
      {"xgboost", make_xgboost_plugin, "xgboost"},
      {"jax", make_jax_plugin, "jax"},
      {"paddle", make_paddle_plugin, "paddle"},
      {"mxnet", make_mxnet_plugin, "mxnet"},
      {"ray", make_ray_plugin, "ray"},
      {"actors", make_actors_plugin, "covey"},
  });
  return kPlugins;
}

Strings framework_names() {
  Strings names;
  for (const BuiltIn& plugin : built_in_plugins()) {
    if (plugin.is_framework()) names.emplace_back(plugin.name);
  }
  names.emplace_back("none");
  return names;
}

}  // namespace covey
