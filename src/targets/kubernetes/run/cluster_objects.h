#pragma once

// What a job has on a cluster. It is written down before anything is created, so that whoever comes
// next can take the job up, or clear it away.

#include <string>

#include "base/json_fwd.h"
#include "runtime/job_dir.h"
#include "targets/kubernetes/api/api.h"

namespace covey {

struct ClusterObjects {
  std::string kubeconfig;
  std::string context;
  std::string pods;        // The collection.
  std::string selector;    // For the job's pods in it.
  Strings objects;         // Paths, in the order of their creation.
  std::string supervisor;  // Its pod's name, once it has its order.
  bool is_supervised_here = false;
  std::string foreign_job;  // The path of the object that another operator runs.
  std::string foreign_uid;
  std::string collected;         // Where pods' own output goes on this machine.
  std::string workdir;           // The same for what they change in their working directory.
  std::string finished_at_home;  // The finished replicas whose files have all got here.

  bool has_files() const { return !supervisor.empty() && !(collected.empty() && workdir.empty()); }

  SharedCluster cluster() const;
  void save(const JobDir& dir) const;

  // The pod that has the job now, which may be a successor of `supervisor`. Empty if there is none.
  std::string find_supervisor(KubeApi& api) const;
  // Deletes it all. Throws Error.
  void clear(KubeApi& api, bool at_once) const;
};

void to_json(Json& json, const ClusterObjects& value);
void from_json(const Json& json, ClusterObjects& value);

}  // namespace covey
