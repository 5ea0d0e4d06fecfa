#pragma once

// What a host says of itself before anything starts.

#include <map>

#include "base/json_fwd.h"
#include "base/text.h"

namespace covey {

struct SurveyRequest {
  Strings setup;
  bool is_login = false;  // The environment is to be that of a login shell.
  Strings programs;
  std::string python;  // May be empty.
  Strings packages;
  bool wants_gpus = false;
};

struct HostAddress {
  std::string address;
  std::string interface;
  std::string network;        // Its first address and the length of its prefix.
  int64_t speed = 0;          // In Mbit/s, if it is known.
  bool is_signed_in = false;  // The session came in here.
};

struct HostFacts {
  std::string name;
  std::string root;  // Covey's directory.
  int cpus = 0;
  int gpus = 0;  // Free ones.
  Strings gpu_holders;
  uint64_t free_bytes = 0;
  bool has_room = true;
  std::vector<HostAddress> addresses;
  // Of the programs, Python and the packages that it has. A program's is empty.
  std::map<std::string, std::string> versions;
};

// Also gives this process the environment that the set-up lines leave. Throws Error.
HostFacts survey_host(const SurveyRequest& request, const std::string& root);

void to_json(Json& json, const SurveyRequest& value);
void from_json(const Json& json, SurveyRequest& value);
void to_json(Json& json, const HostFacts& value);
void from_json(const Json& json, HostFacts& value);

}  // namespace covey
