#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/time.h"
#include "core/lifecycle/state.h"

namespace covey {

// A place in the list of jobs, which is newest first.
struct JobCursor {
  Instant created;
  std::string id;

  auto operator<=>(const JobCursor&) const = default;
};

struct JobQuery {
  std::optional<Phase> phase;
  std::optional<std::string> name;
  std::optional<std::string> owner;
  std::optional<std::string> queue;
  std::optional<std::string> group;
  std::map<std::string, std::string> labels;
  std::optional<JobCursor> after;
  // Each has to match: NAME=VALUE a label or a parameter, and any other word a part of the name,
  // id, owner, queue or sweep, in any letter case.
  std::vector<std::string> words;
};

}  // namespace covey
