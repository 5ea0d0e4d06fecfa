#pragma once

// A kubeconfig's `exec` plugin, run as kubectl runs it: it may talk to a person.

#include <string>

#include "base/time.h"
#include "system/http/connection.h"
#include "targets/kubernetes/api/kubeconfig.h"

namespace covey {

struct Credential {
  std::string token;
  TlsIdentity identity;
  Instant expires;
};

// What the plugin writes on standard error appears on ours at once. This process and those that it
// forks keep the answer, so that a person is asked once: until it expires, or is given back as
// `stale`. Throws Error.
Credential ask_credential_plugin(const Kubeconfig& config, const Credential& stale);

}  // namespace covey
