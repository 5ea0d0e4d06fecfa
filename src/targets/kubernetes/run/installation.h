#pragma once

// Checking that a cluster can take a job, and creating what its pods need. Failures throw Error.

#include <map>
#include <string>

#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/pods/pod_job.h"
#include "targets/kubernetes/run/cluster_objects.h"

namespace covey {

// These change nothing.
void check_rights(KubeApi& api, const std::string& in_namespace);
void check_cluster(KubeApi& api, const PodJob& job);

class Installation {
 public:
  Installation(KubeApi& api, PodJob& job, JobDir dir, ClusterObjects& on_cluster);

  // The ConfigMap that owns the rest, and the Secret with these keys and values.
  void create_roots(const std::map<std::string, std::string>& secrets);
  // The ConfigMaps, Secrets and claims that came in the job's file. Returns remarks.
  Strings create_companions(const std::vector<Node>& objects);
  void create_network();

  // Returns its pod's manifest; or null, with `why_not` unless none is wanted. The pods that can
  // wait for it start beside it.
  Json start_supervisor(std::string& why_not);

 private:
  std::string provide_account(std::string& why_not);
  void create_companion(Json object, Strings& remarks);
  Json create(std::string_view plural, const Json& object);

  KubeApi& api_;
  PodJob& job_;
  JobDir dir_;
  ClusterObjects& on_cluster_;
};

}  // namespace covey
