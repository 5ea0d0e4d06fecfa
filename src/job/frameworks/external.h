#pragma once

// A user's own plugin: an executable that is given the plan so far as JSON, and answers with what
// to change. docs/plugins.md has the format.

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "job/frameworks/wiring.h"

namespace covey {

struct ExternalAnswer {
  struct Change {
    std::vector<std::pair<std::string, std::string>> env;
    std::optional<Command> command;
  };

  std::string plugin;
  Change for_all;
  // By role, replica and process. "" and -1 stand for any.
  std::multimap<std::tuple<std::string, int, std::string>, Change> for_some;

  void apply(Wiring& wiring) const;
};

// Adds the plugin's files to `files`. Throws Error if it fails or its answer makes no sense.
ExternalAnswer ask_external(const std::string& name, const Gang& gang, Site& site, int attempt,
                            Json processes, PlannedFiles& files);

}  // namespace covey
