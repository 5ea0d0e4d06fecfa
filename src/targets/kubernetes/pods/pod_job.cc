#include "targets/kubernetes/pods/pod_job.h"

#include "base/json.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {

COVEY_JSON_MEMBERS(PodTerms, id, in_namespace, base, service, earlier_attempts, ships_code,
                   keeps_files, output, output_claim, plugin_answers, owner)

std::string PodJob::path_of(std::string_view plural, std::string_view name) const {
  std::string path = collection_path("v1", plural, terms.in_namespace);
  return name.empty() ? path : path.append("/").append(name);
}

}  // namespace covey
