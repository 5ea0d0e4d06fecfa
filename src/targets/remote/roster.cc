#include "targets/remote/roster.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "job/frameworks/programs.h"
#include "job/frameworks/registry.h"
#include "runtime/protocol/link_messages.h"
#include "system/os/system.h"
#include "targets/nodes/in_parallel.h"
#include "targets/nodes/node_access.h"
#include "targets/nodes/standing_keeper.h"

namespace covey {
namespace {

std::string minor_version(const std::string& version) {
  return version.substr(0, version.find('.', version.find('.') + 1));
}

// The likeliest first. An address that several hosts have, such as Docker's, leads nowhere.
std::vector<std::vector<HostAddress>> candidate_addresses(const Roster& hosts,
                                                          const std::string& interface) {
  std::map<std::string, int> owners;
  std::map<std::string, std::set<std::string>> neighbours;
  for (const Member& host : hosts) {
    for (const HostAddress& one : host.facts.addresses) {
      ++owners[one.address];
      neighbours[one.network].insert(host.name);
    }
  }
  std::vector<std::vector<HostAddress>> all;
  for (const Member& host : hosts) {
    std::vector<HostAddress>& own = all.emplace_back(host.facts.addresses);
    std::erase_if(own, [&](const HostAddress& one) {
      return owners[one.address] > 1 || (!interface.empty() && one.interface != interface);
    });
    std::ranges::stable_sort(own, std::greater{}, [&](const HostAddress& one) {
      return std::tuple(!contains(one.address, ":"), neighbours[one.network].size(), one.speed,
                        one.is_signed_in);
    });
    if (own.empty()) {
      throw OutOfReach(format("{} has no address of its own{}", host.name,
                              interface.empty() ? "" : " on the interface " + interface),
                       host.name);
    }
  }
  return all;
}

// The head tries every host, and each other host tries the head and the next.
void find_addresses(Roster& hosts, const KeeperTerms& terms) {
  const auto candidates = candidate_addresses(hosts, terms.interface);
  std::vector<size_t> tried(hosts.size());
  std::vector<Strings> first_problems(hosts.size());
  std::vector<int> blame(hosts.size());
  std::set<size_t> open;
  for (size_t host = 0; host < hosts.size(); ++host) open.insert(host);
  while (!open.empty()) {
    for (const size_t host : open) {
      if (tried[host] == candidates[host].size()) {
        const auto odd = std::max_element(blame.rbegin(), blame.rend()).base() - blame.begin() - 1;
        throw OutOfReach(format("{}; hosts have to reach each other on any TCP port",
                                first_problems[host].front()),
                         hosts[static_cast<size_t>(odd)].name);
      }
      const HostAddress& next = candidates[host][tried[host]++];
      hosts[host].keeper.address = next.address;
      hosts[host].keeper.interface = next.interface;
    }
    std::mutex mutex;
    std::set<size_t> failed;
    hosts.require([&](Member& from) {
      const auto own = static_cast<size_t>(&from - hosts.data());
      std::vector<size_t> targets;
      Strings peers;
      for (const size_t host : open) {
        if (host == own ||
            (own != terms.head && host != terms.head && host != (own + 1) % hosts.size()))
          continue;
        targets.push_back(host);
        peers.push_back(hosts[host].keeper.gate().text());
      }
      const Strings problems =
          from.session->ask({{"type", "reach"}, {"peers", peers}}).at("problems");
      const std::scoped_lock lock(mutex);
      for (size_t index = 0; index < targets.size(); ++index) {
        const size_t host = targets[index];
        if (problems.at(index).empty()) continue;
        failed.insert(host);
        if (tried[host] > 1) continue;
        ++blame[host];
        ++blame[own];
        first_problems[host].push_back(format("{} cannot reach {} at {}: {}", from.name,
                                              hosts[host].name, peers[index], problems[index]));
      }
    });
    open = std::move(failed);
  }
}

}  // namespace

void Roster::ask_all(const std::function<void(Member&)>& work) {
  const Strings problems = in_parallel(size(), [&](size_t index) {
    if (at(index).problem.empty()) work(at(index));
  });
  for (size_t index = 0; index < size(); ++index) at(index).problem += problems[index];
}

void Roster::require(const std::function<void(Member&)>& work) {
  ask_all(work);
  Strings problems;
  for (const Member& host : *this) problems.push_back(host.problem);
  throw_any(std::move(problems));
}

void Roster::dismiss() {
  in_parallel(size(), [this](size_t index) {
    if (const auto& session = at(index).session) session->close(!at(index).presence.path.empty());
  });
  clear();
}

SurveyRequest survey_for(const Gang& gang) {
  SurveyRequest request;
  std::set<std::string> programs;
  for (const Role& role : gang.job.roles) {
    const Command& command = gang.job.command_of(role);
    request.wants_gpus = request.wants_gpus || role.resources.gpus > 0;
    if (role.replicas == 0 || command.empty()) continue;
    const Strings words =
        is_single_program(command.script) ? shell_commands(command.script).front() : command.argv;
    if (!words.empty()) programs.insert(words.front());
    if (const auto python = python_named_in(command)) programs.insert(request.python = *python);
    if (is_launcher(command) && request.python.empty()) request.python = python_of(command);
  }
  // Those in the workdir are the same everywhere.
  std::erase_if(programs,
                [](const std::string& name) { return contains(name, "/") && name[0] != '/'; });
  if (gang.launches_remotely()) programs.insert("mpirun");
  request.programs = {programs.begin(), programs.end()};
  for (const BuiltIn& plugin : built_in_plugins()) {
    if (plugin.is_framework() && plugin.name == gang.job.framework)
      request.packages.emplace_back(plugin.package);
  }
  return request;
}

Strings compare_versions(Roster& hosts, bool refuses) {
  // By name and minor version: how many have it. The first host of the commonest is the norm.
  std::map<std::string, std::map<std::string, int>> counts;
  std::vector<Member*> usable;
  for (Member& host : hosts) {
    if (!host.problem.empty()) continue;
    usable.push_back(&host);
    for (const auto& [name, version] : host.facts.versions) ++counts[name][minor_version(version)];
  }
  Strings remarks;
  for (const auto& entry : counts) {
    const std::string& name = entry.first;
    const auto version_on = [&](const Member* host) -> std::optional<std::string> {
      const auto found = host->facts.versions.find(name);
      return found != host->facts.versions.end() ? std::optional(found->second) : std::nullopt;
    };
    const Member* norm = std::ranges::max(usable, {}, [&](const Member* host) {
      const auto version = version_on(host);
      return version ? entry.second.at(minor_version(*version)) : 0;
    });
    const std::string usual = version_on(norm).value_or("");
    for (Member* host : usable) {
      const auto version = version_on(host);
      if (version == usual || (version && (version->empty() || usual.empty()))) continue;
      const std::string text =
          version
              ? format("{} has {} {}, and {} has {}", host->name, name, *version, norm->name, usual)
              : format("{} has no {}, and {} has", host->name, name, norm->name);
      if (refuses && (!version || minor_version(*version) != minor_version(usual))) {
        host->problem += (host->problem.empty() ? "" : "; ") + text;
      } else {
        remarks.push_back(text);
      }
    }
  }
  return remarks;
}

StandingTerms start_keepers(Roster& hosts, const KeeperTerms& terms) {
  StandingTerms standing{random_hex(32), terms.ssh.lost_after, {}, terms.head};
  const auto wanted_on = [&](const Member& host) {
    const auto index = static_cast<size_t>(&host - hosts.data());
    return index < terms.gpus.size() ? terms.gpus[index] : 0;
  };
  hosts.require([&](Member& host) {
    const StandingOrder order{standing.key, terms.ssh.beat() * kBeatsInHoldTime, wanted_on(host),
                              terms.holder};
    host.keeper = host.session->ask({{"type", "keep"}, {"path", terms.path}, {"order", order}});
  });
  for (Member& host : hosts) {
    Strings gpus = host.keeper.gpus.value_or(Strings());
    if (std::ssize(gpus) < wanted_on(host))
      throw PassingError(format("{}: another run has just taken its GPUs", host.name));
    // Which the further ones are is known once they are claimed.
    gpus.resize(std::max(gpus.size(), static_cast<size_t>(host.facts.gpus)));
    host.keeper.gpus = gpus;
  }
  if (hosts.size() > 1) {
    find_addresses(hosts, terms);
  } else {
    hosts.front().keeper.address = "127.0.0.1";
    hosts.front().keeper.interface = "lo";
  }
  for (const Member& host : hosts)
    standing.nodes.push_back(
        {host.name, host.facts.cpus, host.facts.gpus, host.keeper, host.presence.disk});
  return standing;
}

}  // namespace covey
