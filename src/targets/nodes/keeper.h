#pragma once

// A keeper is the one command that a job starts on a node. It is a gate that stays for all
// attempts, so a restart asks nothing of the cluster.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "base/text.h"
#include "system/http/tcp.h"

namespace covey {

// It prints this and its report as one line, with its node's name as "node". A long report comes as
// several lines with "node" and "piece", since a command that merges outputs cuts long lines.
inline constexpr std::string_view kKeeperMark = "covey-node ";

struct KeeperReport {
  std::string host;
  int port = 0;
  std::optional<Strings> gpus;  // Those that it is shown.
  std::vector<int> cpus;        // Those that it may run on, with a core's threads together.
  bool has_rocm = false;
  // Where the job's other nodes reach it, if they do not know its name.
  std::string address;
  std::string interface;

  HostPort gate() const { return {address.empty() ? host : address, port}; }
};

// The first line of its input, as JSON. It is the same for all the keepers that one command runs.
struct KeeperOrder {
  std::string key_file;              // Has the job's key, since the input may travel in the clear.
  std::string scope;                 // Jobs with the same one count a node's GPUs alike.
  std::map<std::string, int> ports;  // For each node by name, where to listen if it can, or 0.
  Strings
      dropped_variables;  // Prefixes of those that describe the keeper, and would mislead a rank.
};

// `covey __node VARIABLE`: if the order has several nodes, that variable names its own. It ends at
// the next byte of its input, or once that has closed and it has no visitor left.
//
// A visitor of type `claims` sends {"port": N} and hears {"free": true} if that is now the job's.
// An empty frame gives them all back. To {"gpus": N, "only": [...]} it hears {"gpus": [...]}, at
// most N that no other job in the scope has, in place of those that it had. {"quit": true} ends the
// keeper.
int keep_node(const std::string& node_variable);

// Parts of it, for a keeper that is started in another way.
KeeperReport report_on_node(int port);
using GpuClaim = std::function<Strings(size_t count, const Strings& only)>;
int hold_claims(const Fd& visitor, pid_t keeper, const GpuClaim& claim_gpus);

void to_json(Json& json, const KeeperOrder& value);
void to_json(Json& json, const KeeperReport& value);
void from_json(const Json& json, KeeperReport& value);

}  // namespace covey
