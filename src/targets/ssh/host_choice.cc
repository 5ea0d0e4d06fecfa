#include "targets/ssh/host_choice.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/restarts.h"
#include "targets/nodes/in_parallel.h"
#include "targets/nodes/node_access.h"

namespace covey {
namespace {

size_t replicas_of(const Job& job) {
  size_t count = 0;
  for (const Role& role : job.roles) count += static_cast<size_t>(role.replicas);
  return count;
}

size_t spares_for(const Job& job) {
  const Role* elastic = job.elastic_role();
  const int growth = elastic != nullptr ? elastic->elastic.value().max - elastic->replicas : 0;
  return is_resumable(job) ? static_cast<size_t>(2 + growth) : 0;
}

std::vector<NodeShare> shares_of(const Roster& roster, bool counts_held_gpus = false) {
  std::vector<NodeShare> shares;
  for (const Member& host : roster) {
    const int held = counts_held_gpus ? static_cast<int>(host.facts.gpu_holders.size()) : 0;
    if (host.problem.empty())
      shares.push_back({host.name, 0, host.facts.cpus, host.facts.gpus + held});
  }
  return shares;
}

// An elastic role is made as small as it has to be.
std::optional<NodePlacement> try_to_place(Job job, const std::vector<NodeShare>& shares) {
  Role* elastic = job.elastic_role() != nullptr ? job.find_role(job.elastic_role()->name) : nullptr;
  for (;; --elastic->replicas) {
    try {
      return place_replicas(job, shares);
    } catch (const Error&) {
      if (elastic == nullptr || elastic->replicas <= elastic->elastic.value().min)
        return std::nullopt;
    }
  }
}

}  // namespace

Strings check_hosts(Roster& roster, const SshOptions& options, const Job& job, SurveyRequest survey,
                    int64_t code_bytes, Attendant& attendant) {
  constexpr size_t kAtLeastAtOnce = 32;
  survey.setup = options.setup;
  const size_t wanted = replicas_of(job) + spares_for(job);
  for (Member& host : roster)
    host = {host.name, host.problem.empty() ? std::move(host.session) : nullptr};
  for (size_t count = std::max({wanted, kAtLeastAtOnce, roster.size()});; count *= 2) {
    while (roster.size() < std::min(count, options.hosts.size()))
      roster.push_back({options.hosts[roster.size()]});
    roster.ask_all([&](Member& host) {
      if (host.facts.cpus > 0) return;
      if (!host.session)
        host.session = std::make_unique<Session>(host.name, options.ssh, attendant);
      host.facts = host.session->ask({{"type", "survey"}, {"survey", survey}});
      if (host.facts.has_room && std::cmp_greater(host.facts.free_bytes, code_bytes)) return;
      throw Error(format(
          "{}: the disk of {} is too full, with {} of space left; make room, or set "
          "`directory`",
          host.name, host.facts.root, format_size(static_cast<int64_t>(host.facts.free_bytes))));
    });
    const std::vector<NodeShare> shares = shares_of(roster);
    if (roster.size() == options.hosts.size() ||
        (shares.size() >= wanted && has_places_for(job, shares, {})))
      return compare_versions(roster, options.same_versions);
  }
}

NodeLayout place_on_hosts(const Roster& roster, const Job& job) {
  NodeLayout layout{shares_of(roster)};
  for (const NodeShare& node : layout.nodes) {
    Strings gpus;
    while (std::ssize(gpus) < node.gpus) gpus.push_back(std::to_string(gpus.size()));
    layout.keepers.push_back({.host = node.name, .gpus = gpus, .address = node.name});
  }
  if (auto places = try_to_place(job, layout.nodes)) {
    layout.places = std::move(*places);
    return layout;
  }
  Strings needs;
  for (const Role& role : job.roles) {
    if (role.replicas > 0 && role.resources.gpus > 0)
      needs.push_back(
          format("{} with {} each", counted(role.replicas, "replica"), role.resources.gpus));
  }
  Strings lines{format("the hosts have too few free GPUs for {}", join(needs, " and "))};
  for (const Member& host : roster) {
    const Strings& holders = host.facts.gpu_holders;
    lines.push_back(!host.problem.empty()
                        ? host.problem
                        : format("{} has {} free{}{}", host.name, host.facts.gpus,
                                 holders.empty() ? "" : ": ", join(holders, ", ")));
  }
  if (try_to_place(job, shares_of(roster, true))) throw PassingError(join(lines, "\n"));
  throw Error(join(lines, "\n") + "\n--no-gpu drops the job's requests", kExitUnavailable);
}

HostChoice choose_hosts(Roster& roster, Roster& others, const Job& job) {
  Strings problems;
  for (const Member& host : roster) problems.push_back(host.problem);
  if (shares_of(roster).size() < std::max<size_t>(replicas_of(job), 1)) throw_any(problems);
  HostChoice choice{place_on_hosts(roster, job)};
  std::map<std::string, int> gpus;
  for (size_t role = 0; role < job.roles.size(); ++role) {
    for (const NodePlace& place : choice.layout.places[role])
      gpus[choice.layout.nodes[place.node].name] += job.roles[role].resources.gpus;
  }
  int fewest_gpus = std::numeric_limits<int>::max();
  for (const Role& role : job.roles) fewest_gpus = std::min(fewest_gpus, role.resources.gpus);
  size_t spares = spares_for(job);
  std::vector<Member> chosen;
  for (Member& host : roster) {
    const bool is_used = gpus.contains(host.name);
    const bool is_spare = !is_used && spares > 0 && host.problem.empty() &&
                          host.facts.gpus + std::ssize(host.facts.gpu_holders) >= fewest_gpus;
    if (!is_used && !is_spare) {
      others.push_back(std::move(host));
      continue;
    }
    if (is_spare) --spares;
    if (is_spare && choice.head == chosen.size()) ++choice.head;
    choice.gpus.push_back(is_used ? gpus[host.name] : 0);
    chosen.push_back(std::move(host));
  }
  roster.swap(chosen);
  return choice;
}

}  // namespace covey
