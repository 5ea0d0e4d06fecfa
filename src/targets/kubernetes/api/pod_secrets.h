#pragma once

// Which Secrets a pod is given, and their values, for masking its logs.

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "base/text.h"

namespace covey {

class KubeApi;

// The variable with the job's key. The container that has it runs Covey's agent, which takes the
// key away from its processes and masks their output itself.
inline constexpr const char* kJobKeyVariable = "COVEY_JOB_KEY";

struct SecretUse {
  std::string secret;
  Strings keys;  // Empty: all.
  bool is_optional = false;
  std::string container;
  // One of these two, or for `envFrom` neither.
  std::string variable;
  std::string mount_path;
};

// By init containers too.
std::vector<SecretUse> secret_uses_of(const Json& pod);

// The names of the objects that secrets_for_log() may read for the containers of this pod.
Strings secrets_behind_logs(const Json& pod);
Strings config_maps_behind_logs(const Json& pod);

// The values to mask in a container's log: those of all the pod's Secrets, since its containers
// share files, and the credentials in its variables. Throws KubeError if a Secret that the
// container itself was given cannot be read, and Error as KubeApi does.
Strings secrets_for_log(KubeApi& api, const Json& pod, const std::string& container);

}  // namespace covey
