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

// All that a target over plain machines has to provide. The first three are enough.
class NodeAccess {
 public:
  virtual ~NodeAccess() = default;

  // Those that the job has now. Throws PassingError or Error.
  virtual std::vector<NodeShare> list_nodes() = 0;
  // Runs `argv` on a node, with this program's input and output.
  virtual Program command_on(const NodeLayout& layout, size_t node, const Strings& argv) = 0;
  // What users call such a command, like "ssh session".
  virtual std::string command_noun() const = 0;

  // Nodes that are given to a job anew have another one, and nothing of the job is on them.
  virtual std::string allocation_id() const { return {}; }
  // Without the key file.
  virtual KeeperOrder keeper_order(const NodeShare& node) const { return {.scope = node.name}; }
  // For what the command prints.
  enum class Line : uint8_t { kComplaint, kNoise, kPassingTrouble, kNodeFailed };
  virtual Line classify(std::string_view /*line*/) const { return Line::kComplaint; }
};

}  // namespace covey
