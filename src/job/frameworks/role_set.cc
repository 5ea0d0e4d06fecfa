#include "job/frameworks/role_set.h"

#include <algorithm>
#include <tuple>

#include "base/format.h"

namespace covey {

RoleSet::RoleSet(std::string framework, const Strings& parts, Fields& options, const Job& job)
    : framework_(std::move(framework)) {
  Strings unplayed;
  for (const std::string& part : parts) {
    const Field option = options[part];
    const std::string name = lower(option.text().value_or(part));
    const auto taken = std::ranges::find(parts_, name, &decltype(parts_)::value_type::second);
    if (taken != parts_.end() && !option) continue;
    if (taken != parts_.end()) parts_.erase(taken);
    parts_.emplace_back(part, name);
    if (job.find_role(name) != nullptr) continue;
    unplayed.push_back(name);
    if (option) option.error("there is no role " + quote(name), suggest(name, job.role_names()));
  }
  for (const Role& role : job.roles) {
    const auto meant = part_of(role).empty() ? nearest(role.name, unplayed) : std::nullopt;
    if (!meant || role.name.size() < 4) continue;
    options.field().diagnostics().warning(
        job.where_in(role), format("is not a role of {}, so it takes no part in it", framework_),
        format("did you mean {}?", quote(*meant)));
  }
}

const Role* RoleSet::find(const Job& job, std::string_view part) const {
  for (const auto& [known, name] : parts_) {
    const Role* role = known == part ? job.find_role(name) : nullptr;
    if (role != nullptr && role->replicas > 0) return role;
  }
  return nullptr;
}

std::string RoleSet::part_of(const Role& role) const {
  for (const auto& [part, name] : parts_) {
    if (name == role.name) return part;
  }
  return {};
}

Strings RoleSet::playing(const Job& job, const Strings& parts) const {
  Strings names;
  for (const std::string& part : parts) {
    if (const Role* role = find(job, part)) names.push_back(role->name);
  }
  return names;
}

void RoleSet::default_completion(Job& job, std::string_view part, Completion completion) const {
  for (Role& role : job.roles) {
    if (part_of(role) == part && !role.completion) role.completion = completion;
  }
}

void RoleSet::require_any(const Job& job, const Strings& parts, Diagnostics& diagnostics) const {
  if (!playing(job, parts).empty() || diagnostics.has_error_at("roles")) return;
  // The trainer is most likely the largest role, and not one that has to end before another starts.
  const auto likelihood = [&](const Role& role) {
    const bool is_awaited = std::ranges::any_of(job.roles, [&](const Role& other) {
      return std::ranges::count(other.depends_on, role.name, &Dependency::role) > 0;
    });
    return std::tuple(part_of(role).empty(), role.completion != Completion::kService,
                      contains(role.name, "train"), role.resources.gpus > 0,
                      role.replicas * role.process_count(), !is_awaited);
  };
  auto spare = std::ranges::max_element(job.roles, {}, likelihood);
  if (spare != job.roles.end() && !part_of(*spare).empty()) spare = job.roles.end();
  diagnostics.error(
      job.where("roles"), format("{} needs a role named {}", framework_, join(parts, " or ")),
      spare == job.roles.end() ? "add one, with at least one replica"
                               : format("rename one, or add `plugins: {{{}: {{{}: {}}}}}`",
                                        framework_, parts.back(), spare->name));
}

void RoleSet::require_single(const Job& job, std::string_view part,
                             Diagnostics& diagnostics) const {
  const Role* role = find(job, part);
  if (role == nullptr || role->replicas == 1) return;
  diagnostics.error(job.where_in(*role, "replicas"),
                    format("{} has only one {}, found {}", framework_, part, role->replicas),
                    "set it to 1, and make the others workers");
}

void RoleSet::require_concurrent(const Job& job, Diagnostics& diagnostics) const {
  for (const Role& role : job.roles) {
    for (const Dependency& dependency : role.depends_on) {
      const Role* other = job.find_role(dependency.role);
      if (dependency.until != Milestone::kSucceeded || other == nullptr || part_of(role).empty() ||
          part_of(*other).empty() || part_of(role) == "evaluator") {
        continue;
      }
      diagnostics.error(job.where_in(role, "dependsOn." + other->name),
                        format("in {}, {} cannot succeed before {} has started", framework_,
                               other->name, role.name),
                        "use `started`");
    }
  }
}

Site::PortWish read_port(const Field& option, int usual) {
  const auto port = option.integer(1, 65535);
  return {port.value_or(usual), port.has_value()};
}

Site::PortWish read_port(Fields& options, int usual) {
  const auto preferred = options["preferredPort"].integer(1, 65535);
  Site::PortWish wish = read_port(options["port"], preferred.value_or(usual));
  wish.preferred = preferred.has_value();
  return wish;
}

Dialect read_dialect(Fields& options) {
  return options["variables"].choice<Dialect>().value_or(Dialect::kCovey);
}

int process_port(Site& site, const Gang& gang, const Role& role, int replica, int process,
                 Site::PortWish wish) {
  wish.usual += process;
  if (site.facts().one_machine) {
    for (const Role* earlier = gang.job.roles.data(); earlier != &role; ++earlier) {
      wish.usual += earlier->replicas * launched_per_replica(*earlier);
    }
    wish.usual += replica * launched_per_replica(role);
  }
  return site.port(format("{}-{}.{}", role.name, replica, process), wish);
}

std::vector<Endpoint> endpoints_of(Site& site, const Gang& gang, const Role& role,
                                   Site::PortWish wish) {
  std::vector<Endpoint> endpoints;
  for (int replica = 0; replica < role.replicas; ++replica) {
    for (int process = 0; process < launched_per_replica(role); ++process) {
      endpoints.push_back(
          {site.host(role, replica), process_port(site, gang, role, replica, process, wish)});
    }
  }
  return endpoints;
}

}  // namespace covey
