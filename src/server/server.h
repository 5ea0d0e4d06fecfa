#pragma once

#include <optional>
#include <string>

#include "server/queue/settings.h"

namespace covey {

struct ServerStart {
  std::string home;
  // A private server takes the options that were last given, and makes way for any other server.
  bool is_private = false;
  ServerOptions options;
  std::optional<std::string> listen;
  std::optional<std::string> certificate_file;
  std::optional<std::string> key_file;
  bool waives_tls = false;
};

// Serves until SIGTERM or SIGINT, and then ends the process; jobs keep running. It returns only if
// it is private and another server is there. Throws Error if it cannot start.
void serve(const ServerStart& start);

}  // namespace covey
