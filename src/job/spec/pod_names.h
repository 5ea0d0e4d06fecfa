#pragma once

// The names by which the pods of a batch Job or a JobSet find each other. No variable tells them,
// so their commands spell them out.

#include <optional>
#include <string>
#include <string_view>

#include "job/spec/job.h"

namespace covey {

// The `subdomain` of the role's pod template, or "".
std::string stated_subdomain(const Role& role);

bool service_selects(const Node& service, const Role& role, int replica);

// The Services whose names lead to this replica: its subdomain, and the job's that select it.
Strings services_before(const Job& job, const Role& role, int replica);

// The job's commands, variables and ConfigMaps, in which it may name a host.
class PodTexts {
 public:
  explicit PodTexts(const Job& job);

  // As in `SERVICE:29500` or `SERVICE.NAMESPACE.svc`.
  bool name_service(std::string_view service) const;
  // As in `POD.SERVICE`.
  bool name_pod_under(std::string_view service) const;
  bool name_pod(std::string_view pod) const;

 private:
  bool has_name(std::string_view name, bool under_pod) const;

  std::string text_;
  std::string namespace_;
};

// A host or a Service that such a job names, and so cannot do without.
std::optional<std::string> spelled_host_name(const Job& job);

}  // namespace covey
