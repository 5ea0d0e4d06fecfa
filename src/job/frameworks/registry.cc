#include "job/frameworks/registry.h"

#include <array>

namespace covey {

std::span<const BuiltIn> built_in_plugins() {
  static constexpr auto kPlugins = std::to_array<BuiltIn>({
      {"env", make_env_plugin},
      {"svc", make_svc_plugin},
      {"ssh", make_ssh_plugin},
      {"pytorch", make_pytorch_plugin, true},
      {"tensorflow", make_tensorflow_plugin, true},
      {"mpi", make_mpi_plugin, true, "ssh"},
      {"xgboost", make_xgboost_plugin, true},
      {"jax", make_jax_plugin, true},
      {"paddle", make_paddle_plugin, true},
      {"mxnet", make_mxnet_plugin, true},
      {"ray", make_ray_plugin, true},
      {"actors", make_actors_plugin, true},
  });
  return kPlugins;
}

Strings framework_names() {
  Strings names;
  for (const BuiltIn& plugin : built_in_plugins()) {
    if (plugin.is_framework) names.emplace_back(plugin.name);
  }
  names.emplace_back("none");
  return names;
}

}  // namespace covey
