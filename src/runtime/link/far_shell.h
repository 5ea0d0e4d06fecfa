#pragma once

// A shell command in a replica on another machine: ssh's job, done through that machine's gate.

#include <string>

#include "base/json_fwd.h"
#include "system/http/tcp.h"
#include "system/os/fd.h"

namespace covey {

// A command socket behind a gate, as one line of text.
std::string remote_command_socket(const HostPort& gate, const std::string& command_socket,
                                  const std::string& key_file);

// With this process's input and outputs. Returns the command's exit code. Throws Error.
int run_behind_remote_command_socket(const std::string& address, const std::string& script);

void serve_shell(const Fd& visitor, const Json& request);

}  // namespace covey
