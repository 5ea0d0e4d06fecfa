#pragma once

#include "base/error.h"
#include "system/os/process.h"
#include "targets/nodes/node_site.h"

namespace covey {

// Trouble with the cluster that is worth waiting out.
class PassingError : public Error {
 public:
  explicit PassingError(const std::string& problem) : Error(problem, kExitUnavailable) {}
};

struct StandingKeepers {
  std::string key;
  std::vector<KeeperReport> keepers;  // By node.
  Strings lost;
};

// All that a target over plain machines has to provide: its nodes, and either a command that starts
// keepers or those that stand there already.
class NodeAccess {
 public:
  virtual ~NodeAccess() = default;

  // Those that the job has now. Throws PassingError or Error.
  virtual std::vector<NodeShare> list_nodes() = 0;
  // Runs `argv` once on each of the nodes, which are of one batch. Each gets all of this program's
  // input, and shares its output. One that ends must leave the others running.
  virtual Program command_on(const NodeLayout& /*layout*/, const std::vector<size_t>& /*nodes*/,
                             const Strings& /*argv*/) {
    throw Error("no command can be started on these nodes", kExitFault);
  }
  // They cannot be replaced, so a node whose keeper has gone is gone too.
  virtual std::optional<StandingKeepers> standing_keepers() const { return std::nullopt; }
  // What users call such a command, like "ssh session".
  virtual std::string command_noun() const = 0;

  // Nodes that are given to a job anew have another one, and nothing of the job is on them.
  virtual std::string allocation_id() const { return {}; }
  // Nodes for which this is the same can share a command. They have different names.
  virtual std::string batch_of(const NodeLayout& /*layout*/, size_t node) const {
    return std::to_string(node);
  }
  // Where a command for several nodes tells each its name. Without it, the host name counts.
  virtual std::string node_variable() const { return "COVEY_NODE"; }
  // Without the key file and the ports.
  virtual KeeperOrder keeper_order() const { return {}; }
  // For what the command prints.
  enum class Line : uint8_t { kComplaint, kNoise, kPassingTrouble, kNodeFailed };
  virtual Line classify(std::string_view /*line*/) const { return Line::kComplaint; }
  // The names of those on which, by this line, `argv` has ended or the node has failed.
  virtual Strings nodes_ended_in(std::string_view /*line*/) const { return {}; }
};

}  // namespace covey
