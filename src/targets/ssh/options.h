#pragma once

// The fields of `target` for ssh.

#include "job/spec/job.h"
#include "targets/remote/settings.h"

namespace covey {

struct SshOptions {
  SshSettings ssh;
  Strings hosts;
  Strings setup;
  std::string interface;
  bool same_versions = true;
};

// Without `reads_hostfile`, nothing of this machine is looked at.
SshOptions read_ssh_target(const Job& job, bool reads_hostfile, Diagnostics& diagnostics);

}  // namespace covey
