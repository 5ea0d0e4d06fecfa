#pragma once

// Where a cluster is and how to prove who we are, found as kubectl finds it.

#include <cstdint>
#include <string>

#include "base/text.h"

namespace covey {

// What the user has said. All of it may be empty.
struct ClusterChoice {
  std::string kubeconfig;  // Files, separated by colons. Otherwise $KUBECONFIG or ~/.kube/config.
  std::string context;
};

// Whether a plugin may read the terminal.
enum class Interaction : uint8_t { kIfAvailable, kNever, kAlways };

struct CredentialPlugin {
  Strings argv;
  Strings environment;
  std::string api_version;
  std::string install_hint;
  bool wants_cluster = false;
  Interaction interaction = Interaction::kIfAvailable;
  std::string cluster_settings;  // What the cluster's entry holds for it, as JSON.
};

struct Kubeconfig {
  ClusterChoice choice;  // Finds the same cluster again, from any directory.
  std::string server;
  std::string default_namespace;  // Empty if the context has none.
  std::string authorities;        // PEM, as are the certificate and the key.
  std::string server_name;
  bool skips_verification = false;
  std::string proxy;
  std::string certificate;
  std::string key;
  std::string token;
  std::string token_file;
  std::string password;  // USER:PASSWORD.
  std::string impersonated;
  Strings impersonated_groups;
  CredentialPlugin plugin;

  // `stated`, or else the context's, or else "default".
  std::string namespace_for(const std::string& stated) const {
    if (!stated.empty()) return stated;
    return default_namespace.empty() ? "default" : default_namespace;
  }
};

// With no file at all, a pod's own service account is used. Throws Error.
Kubeconfig read_kubeconfig(const ClusterChoice& choice);
Kubeconfig in_cluster_config();

}  // namespace covey
