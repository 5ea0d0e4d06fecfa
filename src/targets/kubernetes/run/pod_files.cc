#include "targets/kubernetes/run/pod_files.h"

#include <algorithm>

#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

FarDirectory pod_workdir(const Job& job) {
  Strings starts{job.workdir};
  for (const Role& role : job.roles) starts.push_back(role.workdir);
  std::erase_if(starts, [](const std::string& path) { return !path.starts_with('/'); });
  for (std::string& path : starts) path.resize(path.find_last_not_of('/') + 1);
  std::erase(starts, "");
  return {kPodCode,
          Scope::kWorkdir,
          {"agent", "code", "code.baseline", "code.baseline.first", "code.baseline-of-container",
           "code.baseline-of-container.first", "key", "output", "output.baseline",
           "output.baseline.first", "pid", "python"},
          std::move(starts)};
}

}  // namespace covey
