#pragma once

// Helpers for the plugins of frameworks.

#include <string>
#include <vector>

#include "job/frameworks/dialect.h"
#include "job/frameworks/gang.h"
#include "job/frameworks/site.h"
#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// The parts that a framework knows, and which of the job's roles plays each. A role plays the part
// of its own name, unless an option says otherwise: `plugins: {pytorch: {worker: trainer}}`.
class RoleSet {
 public:
  RoleSet() = default;
  RoleSet(std::string framework, const Strings& parts, Fields& options, const Job& job);

  // Null if the job has no such role, or it has no replicas.
  const Role* find(const Job& job, std::string_view part) const;
  // Empty if the role plays none.
  std::string part_of(const Role& role) const;
  // The roles that play any of `parts`, in that order.
  Strings playing(const Job& job, const Strings& parts) const;

  void default_completion(Job& job, std::string_view part, Completion completion) const;

  void require_any(const Job& job, const Strings& parts, Diagnostics& diagnostics) const;
  void require_single(const Job& job, std::string_view part, Diagnostics& diagnostics) const;
  // Reports a role that has to wait for another one that it must run together with.
  void require_concurrent(const Job& job, Diagnostics& diagnostics) const;

 private:
  std::string framework_;
  std::vector<std::pair<std::string, std::string>> parts_;  // Part and role name.
};

// From the options `port`, which must be had, and `preferredPort`.
Site::PortWish read_port(Fields& options, int usual);
Site::PortWish read_port(const Field& option, int usual);

Dialect read_dialect(Fields& options);

// A port of its own for each process. A fixed port counts up through the processes on a host.
int process_port(Site& site, const Gang& gang, const Role& role, int replica, int process,
                 Site::PortWish wish);

struct Endpoint {
  std::string host;
  int port = 0;
};

// Where each process of a role listens, in order.
std::vector<Endpoint> endpoints_of(Site& site, const Gang& gang, const Role& role,
                                   Site::PortWish wish);

}  // namespace covey
