#pragma once

// Running a command in a container, as `kubectl exec` does.

#include <string>

#include "base/text.h"
#include "system/os/fd.h"
#include "targets/kubernetes/api/api.h"

namespace covey {

struct ContainerAddress {
  std::string pod_path;
  std::string container;
};

// A socket that is the command's input and output. Its errors are dropped, and closing the socket
// ends its input. Throws as KubeApi does, also if the container is not running.
Fd open_exec(KubeApi& api, const ContainerAddress& where, const Strings& argv);

struct ExecResult {
  std::string output;
  std::string problem;  // Empty if it exited with 0.
};

// Runs the command to its end. It is not told where `input` ends, so it has to know its size.
// `input` is sent once the command has printed `cue`: a runtime can hang on input that is not read.
ExecResult run_exec(KubeApi& api, const ContainerAddress& where, const Strings& argv,
                    std::string_view cue, std::string_view input);

}  // namespace covey
