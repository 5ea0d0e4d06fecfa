#pragma once

// Checking that a cluster can take a job, and creating what its pods need. Failures throw Error.

#include <map>
#include <string>

#include "kube/api.h"
#include "targets/kubernetes/footprint.h"
#include "targets/kubernetes/pod_job.h"

namespace covey {

// These change nothing.
void check_rights(KubeApi& api, const std::string& in_namespace);
void check_cluster(KubeApi& api, const PodJob& job);

class Installation {
 public:
  Installation(KubeApi& api, PodJob& job, JobDir dir, Footprint& footprint);

  // The ConfigMap that owns the rest, and the Secret with these keys and values.
  void create_roots(const std::map<std::string, std::string>& secrets);
  // The ConfigMaps, Secrets and claims that came in the job's file. Returns remarks.
  Strings create_companions(const std::vector<Node>& objects);
  void create_network();

  // Returns its pod's name; or none, with `why_not` unless none is wanted. The pods that can wait
  // for it start beside it.
  std::string start_supervisor(std::string& why_not);

 private:
  std::string provide_account(std::string& why_not);
  void create_companion(Json object, Strings& remarks);
  Json create(std::string_view plural, const Json& object);

  KubeApi& api_;
  PodJob& job_;
  JobDir dir_;
  Footprint& footprint_;
};

}  // namespace covey
