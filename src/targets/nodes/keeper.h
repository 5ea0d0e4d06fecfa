#pragma once

// A keeper is the one task of a step that holds all that a job has of a node. It is a gate that
// stays for all attempts, so a restart asks nothing of Slurm.

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "base/text.h"

namespace covey {

// It prints this and its report as one line.
inline constexpr std::string_view kKeeperMark = "covey-node ";

struct KeeperReport {
  std::string host;
  int port = 0;
  std::optional<Strings> gpus;  // Those that Slurm shows it.
  std::vector<int> cpus;        // Those that it may run on.
  bool has_rocm = false;
};

// `covey __node PORT`: listens there if it can. The first line of its input is a JSON string, the
// path of a file with the job's key, since srun does not encrypt what it forwards. It ends with
// that input.
//
// A visitor of type `ports` sends {"port": N} and hears {"free": true} if that is now the job's. An
// empty frame gives them all back. To {"gpus": N} it hears {"gpus": [...]}, at most N that no other
// job in the allocation has, in place of those that it had.
int keep_node(const std::string& port);

void to_json(Json& json, const KeeperReport& value);
void from_json(const Json& json, KeeperReport& value);

}  // namespace covey
