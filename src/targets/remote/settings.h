#pragma once

// How a target reaches machines through ssh.

#include "base/json_fwd.h"
#include "job/spec/field.h"

namespace covey {

struct SshSettings {
  Strings options;
  std::string directory = ".local/state/covey/remote";  // A relative one starts at the home.
  std::string executable;                               // Empty: Covey sends its own.
  Duration lost_after = std::chrono::seconds(60);
  // For signing in again: a host that is down must not hold up the search for another. Not stored.
  bool is_in_a_hurry = false;

  Duration beat() const;
  SshSettings in_a_hurry() const { return {options, directory, executable, lost_after, true}; }
};

Strings read_ssh_options(const Field& field);

// A path on a host, where a relative one starts at the home.
std::string read_far_path(const Field& field);

// Empty if ssh can be given the name.
std::string objection_to_host(std::string_view name);

// The words that make ssh sign in there.
Strings destination_of(const std::string& host);

void to_json(Json& json, const SshSettings& value);
void from_json(const Json& json, SshSettings& value);

}  // namespace covey
