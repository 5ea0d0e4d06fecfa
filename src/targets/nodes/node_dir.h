#pragma once

#include "runtime/job_dir.h"
#include "runtime/link/file_transfer.h"

namespace covey {

// A job's directory on a machine that does not see the store.
struct NodeDir {
  std::string path;

  std::string name() const { return path.substr(path.rfind('/') + 1); }
  JobDir job() const { return {path}; }
  std::string program() const { return path + "/files/covey"; }
  // Each start of the job has a journal and logs of its own.
  JobDir supervisor(int start) const { return {path + "/files/start-" + std::to_string(start)}; }
  // A link to it, for machines that have it at different paths.
  NodeDir alias() const { return {"/tmp/covey-" + name()}; }

  // The working directory and the output. With `collected`, the copies that stand for all nodes.
  std::array<FarDirectory, 2> areas(bool collected = false) const;
  bool has_collection() const;
  // A copy of the collection takes its place, and all of it counts as new to the user's machine.
  void offer_copy() const;

  // The whole of it, unless other machines share it and will see to that.
  void remove(bool is_owner) const;
};

}  // namespace covey
