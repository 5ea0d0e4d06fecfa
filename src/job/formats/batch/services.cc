#include "job/formats/batch/services.h"

#include <algorithm>

#include "job/formats/kubernetes/manifest.h"
#include "job/spec/pod_names.h"

namespace covey {
namespace {

enum class Reach : uint8_t { kNoPod, kSomePods, kAllPods };

Reach reach_of(const Node& service, const Job& job) {
  bool selects_one = false;
  bool omits_one = false;
  for (const Role& role : job.roles) {
    for (int replica = 0; replica < role.replicas && !(selects_one && omits_one); ++replica)
      (service_selects(service, role, replica) ? selects_one : omits_one) = true;
  }
  if (!selects_one) return Reach::kNoPod;
  return omits_one ? Reach::kSomePods : Reach::kAllPods;
}

// The cluster chooses addresses anew.
Node portable_service(const Node& service) {
  Node object = portable_object(service);
  Node& spec = object.at("spec");
  if (spec.text_at("clusterIP") != "None") spec.erase("clusterIP");
  spec.erase("clusterIPs");
  return object;
}

void leave_subdomain(const std::string& name, Job& job) {
  for (Role& role : job.roles) {
    if (stated_subdomain(role) != name) continue;
    role.pod.at("spec").erase("subdomain");
    role.hostname.resize(role.hostname.size() - name.size() - 1);
  }
}

// Covey makes the Service of the pods' subdomain itself, for all of them. The file's may be for
// only some, and then its own name means those. True if that is how the job uses it.
bool is_used_by_its_own_name(const Field& name, const Job& job) {
  const PodTexts texts(job);
  const bool by_own_name = texts.name_service(name.node().text);
  const bool as_subdomain = texts.name_pod_under(name.node().text);
  const std::string hint = "name a pod, as in " + quote(job.hostname_of(job.roles.front(), 0));
  if (by_own_name && as_subdomain) {
    name.error("this Service is for only some pods, and is also the subdomain of all", hint);
  } else if (!by_own_name && !as_subdomain) {
    name.warning("as the pods' subdomain, this name leads to all of them in Covey", hint);
  }
  return by_own_name;
}

}  // namespace

std::set<const Node*> adopt_services(const std::vector<const Node*>& services, Job& job,
                                     Diagnostics& diagnostics) {
  std::set<const Node*> used;
  for (const Node* service : services) {
    const Reach reach = reach_of(*service, job);
    const Field name = Field(*service, "", diagnostics)["metadata"]["name"];
    if (reach == Reach::kNoPod || name.node().text.empty()) continue;
    used.insert(service);
    if (std::ranges::count(job.roles, name.node().text, stated_subdomain) > 0) {
      if (reach == Reach::kAllPods || !is_used_by_its_own_name(name, job)) continue;
      leave_subdomain(name.node().text, job);
    }
    job.objects.push_back(portable_service(*service));
  }
  return used;
}

}  // namespace covey
