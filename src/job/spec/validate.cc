#include "job/spec/validate.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "base/format.h"
#include "base/utf8.h"
#include "job/spec/limits.h"
#include "job/spec/objects.h"

namespace covey {
namespace {

constexpr size_t kLongestJobName = 253;
constexpr size_t kLongestRoleName = 63;
constexpr size_t kMostRoles = 1000;

void check_name(const Job& job, Diagnostics& diagnostics) {
  const Place place = job.where("name");
  if (trim(job.name).empty()) {
    diagnostics.error(place, "must not be empty");
  } else if (job.name.size() > kLongestJobName) {
    diagnostics.error(place, format("is longer than the limit of {} bytes", kLongestJobName));
  } else if (printable(job.name) != job.name) {
    diagnostics.error(place, "must not contain line breaks or control characters");
  } else if (job.name == "last") {
    diagnostics.error(place, "'last' always means the newest job", "choose another name");
  }
}

void check_command(const Command& command, const Place& place, Diagnostics& diagnostics) {
  const Strings argv = command.to_argv();
  if (std::ranges::any_of(argv, [](const auto& word) { return word.size() > kMaxArgumentBytes; })) {
    diagnostics.error(place, "is longer than Linux's limit of 128 KiB for an argument",
                      "put the script or the data in a file");
  }
}

void check_hostname(const Job& job, const Role& role, Diagnostics& diagnostics) {
  if (only_alphanumeric_or(job.hostname_of(role, 0), "-._")) return;
  diagnostics.error(role.hostname.empty() ? job.where("hostname") : job.where_in(role, "hostname"),
                    "is not a pattern for host names",
                    "use letters, digits, '-', '.', {job}, {role}, {replica} and {namespace}");
}

void check_role(const Job& job, const Role& role, Diagnostics& diagnostics) {
  if (role.name.empty() || role.name.size() > kLongestRoleName ||
      !only_alphanumeric_or(role.name, "-_") || role.name.starts_with('-')) {
    diagnostics.error(job.where_in(role), quote(role.name) + " cannot name a role",
                      "use up to 63 letters, digits, '-' and '_'");
  }
  check_env(role.env, diagnostics);
  check_hostname(job, role, diagnostics);
  check_command(role.command, job.where_in(role, "command"), diagnostics);
  if (role.elastic && (role.replicas < role.elastic->min || role.replicas > role.elastic->max)) {
    diagnostics.error(job.where_in(role, "elastic"),
                      format("replicas ({}) must lie between min ({}) and max ({})", role.replicas,
                             role.elastic->min, role.elastic->max));
  }
  if (const Role* first = job.elastic_role(); role.elastic && first != nullptr && first != &role) {
    diagnostics.error(job.where_in(role, "elastic"),
                      format("only one role can be elastic, and {} is", first->name));
  }
  if (&role == job.elastic_role() && job.resumable == false) {
    diagnostics.error(job.where("resumable"),
                      format("cannot be false: {} is elastic, and each change of its size starts "
                             "the job again",
                             role.name),
                      "remove `resumable` or `elastic`");
  }
  if (role.min_succeeded.value_or(0) > role.replicas) {
    diagnostics.error(job.where_in(role, "minSucceeded"),
                      "is more than the role's " + counted(role.replicas, "replica"));
  }
}

void check_size(const Job& job, Diagnostics& diagnostics) {
  int64_t total = 0;
  for (const Role& role : job.roles) {
    total += int64_t{role.replicas} * role.process_count();
    if (total <= kMaxProcesses) continue;
    diagnostics.error(job.where_in(role, role.replicas > 1 ? "replicas" : "processes"),
                      "takes the job past the limit of 100,000 processes");
    return;
  }
  if (total == 0) {
    diagnostics.error(job.where("roles"), "the job has no replicas", "give a role `replicas: 1`");
  }
}

void check_success(const Job& job, Diagnostics& diagnostics) {
  int64_t replicas = 0;
  for (const Role& role : job.roles) replicas += role.elastic ? role.elastic->max : role.replicas;
  for (const auto& [field, count] :
       {std::pair{"success.after", job.success.after}, {"success.atLeast", job.success.at_least}}) {
    if (count <= replicas) continue;
    diagnostics.error(job.where(field), "is more than the job's " + counted(replicas, "replica"));
  }
}

void check_dependencies(const Job& job, Diagnostics& diagnostics) {
  enum class Mark : uint8_t { kNew, kOnPath, kDone };
  std::unordered_map<const Role*, Mark> marks;
  Strings path;
  const std::function<void(const Role&)> visit = [&](const Role& role) {
    marks[&role] = Mark::kOnPath;
    path.push_back(role.name);
    for (const Dependency& dependency : role.depends_on) {
      const Place place = job.where_in(role, "dependsOn." + dependency.role);
      const Role* other = job.find_role(dependency.role);
      if (other == nullptr) {
        diagnostics.error(place, "there is no role " + quote(dependency.role),
                          diagnostics.full() ? "" : suggest(dependency.role, job.role_names()));
      } else if (marks[other] == Mark::kOnPath) {
        const Strings cycle(std::ranges::find(path, other->name), path.end());
        diagnostics.error(
            place, format("roles wait for each other: {} -> {}", join(cycle, " -> "), other->name));
      } else if (marks[other] == Mark::kNew) {
        visit(*other);
      }
    }
    path.pop_back();
    marks[&role] = Mark::kDone;
  };
  for (const Role& role : job.roles) {
    if (marks[&role] == Mark::kNew) visit(role);
  }
}

}  // namespace

void check_env(const Env& env, Diagnostics& diagnostics) {
  for (const EnvVar& variable : env) {
    if (!is_variable_name(variable.name)) {
      diagnostics.error(variable.place, quote(variable.name) + " is not a variable name",
                        "a name has no '=', spaces or control characters");
    } else if (is_reserved_variable(variable.name)) {
      diagnostics.error(variable.place, "Covey sets this variable itself", "remove it");
    } else if (variable.name.size() + 1 + variable.value.size() > kMaxArgumentBytes) {
      diagnostics.error(variable.place, "is longer than Linux's limit of 128 KiB for a variable",
                        "put the value in a file");
    }
  }
}

void validate(const Job& job, Diagnostics& diagnostics) {
  check_name(job, diagnostics);
  check_objects(job, diagnostics);
  check_env(job.env, diagnostics);
  check_command(job.command, job.where("command"), diagnostics);
  if (job.roles.size() > kMostRoles) {
    diagnostics.error(job.where("roles"), "has more than the limit of 1,000 roles");
    return;
  }
  for (const Role& role : job.roles) check_role(job, role, diagnostics);
  check_size(job, diagnostics);
  check_success(job, diagnostics);
  check_dependencies(job, diagnostics);
}

bool is_reserved_variable(std::string_view name) {
  return name == "COVEY_JOB" || name == "COVEY_ROLE" || name == "COVEY_REPLICA" ||
         name == "COVEY_RANK" || name == "COVEY_ATTEMPT" || name == "COVEY_OUTPUT";
}

bool is_variable_name(std::string_view name) {
  return !name.empty() &&
         std::ranges::none_of(name, [](unsigned char c) { return c <= ' ' || c == '='; });
}

std::string name_from(std::string_view text) {
  const std::string name = printable(first_characters(trim(text), 60));
  return name.empty() || name == "last" ? "job" : name;
}

}  // namespace covey
