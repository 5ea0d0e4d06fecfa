#pragma once

#include <cstdint>
#include <string>

#include "base/json_fwd.h"
#include "base/text.h"

namespace covey {

// A replica, or a host, that has a disk of its own.
struct Contributor {
  int order = 0;
  std::string name;  // Like worker-1.

  auto operator<=>(const Contributor&) const = default;
};

// What one look at a contributor's directory has found, besides the files that it brought.
struct Look {
  Strings deleted;
  Strings unfinished;            // They were being written, and stayed there.
  Strings replaced;              // Of the files brought, those that it had before.
  bool is_last = true;           // Its processes have gone.
  int64_t began = 0;             // Collection::moment() before the directory was listed.
  bool is_of_container = false;  // A pod's second directory.
};

void to_json(Json& json, const Contributor& value);
void from_json(const Json& json, Contributor& value);

}  // namespace covey
