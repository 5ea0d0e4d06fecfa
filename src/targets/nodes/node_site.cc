#include "targets/nodes/node_site.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/link/far_shell.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/external_plugins.h"
#include "targets/host/ports.h"

namespace covey {
namespace {

// The name itself, if it does not resolve.
std::string numeric_address(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return name;
  std::array<char, NI_MAXHOST> text{};
  const bool is_known = getnameinfo(found->ai_addr, found->ai_addrlen, text.data(), text.size(),
                                    nullptr, 0, NI_NUMERICHOST) == 0;
  freeaddrinfo(found);
  return is_known ? text.data() : name;
}

}  // namespace

NodeLayout NodeLayout::imagined(const Job& job) {
  NodeLayout layout;
  for (const Role& role : job.roles) {
    std::vector<NodePlace>& places = layout.places.emplace_back();
    for (int replica = 0; replica < role.replicas; ++replica) {
      places.push_back({layout.nodes.size()});
      const std::string name = format("NODE{}", layout.nodes.size());
      layout.nodes.push_back({name, 0, cpus_per_replica(role), role.resources.gpus});
      Strings gpus;
      while (std::ssize(gpus) < role.resources.gpus) gpus.push_back(std::to_string(gpus.size()));
      layout.keepers.push_back({name, 0, gpus});
    }
  }
  return layout;
}

NodeSite::NodeSite(const NodeJob& job, NodeLayout layout, std::string files, int attempt,
                   PortClaim claim)
    : job_(job),
      layout_(std::move(layout)),
      attempt_(attempt),
      claim_(std::move(claim)),
      facts_{job.host.id,   job.host.output, std::move(files),      job.executable,
             job.interface, false,           job.warns_with_sigusr1},
      cpus_asked_(layout_.nodes.size()) {
  for (const Role& role : job.host.gang.job.roles) {
    deals_gpus_ = deals_gpus_ || role.resources.gpus > 0;
    for (int replica = 0; replica < role.replicas; ++replica)
      cpus_asked_[place_of(role, replica).node] += cpus_per_replica(role);
  }
  facts_.has_rocm = std::ranges::any_of(layout_.keepers, &KeeperReport::has_rocm);
  std::set<std::string> interfaces;
  for (const KeeperReport& keeper : layout_.keepers) interfaces.insert(keeper.interface);
  interfaces.erase("");
  if (!interfaces.empty()) facts_.interface = join(interfaces, ",");
  for (const NodeShare& node : layout_.nodes)
    node_list_ += (node_list_.empty() ? "" : ",") + node.name;
  for (const Role* role : job.host.gang.trainers()) {
    for (int replica = 0; replica < role->replicas; ++replica)
      training_nodes_.push_back(layout_.nodes[place_of(*role, replica).node].name);
  }
}

NodeSite::~NodeSite() {
  if (!claim_) return;
  // Both hold secrets.
  std::error_code ignored;
  std::filesystem::remove(key_path(), ignored);
  if (has_scratch_) try_remove_tree(facts_.files + "/scratch");
}

const NodePlace& NodeSite::place_of(const Role& role, int replica) const {
  return layout_.places.at(static_cast<size_t>(&role - job_.host.gang.job.roles.data()))
      .at(static_cast<size_t>(replica));
}

const KeeperReport& NodeSite::keeper_of(const Role& role, int replica) const {
  return layout_.keepers[place_of(role, replica).node];
}

std::string NodeSite::host(const Role& role, int replica) const {
  return keeper_of(role, replica).gate().host;
}

std::string NodeSite::machine(const Role& role, int replica) const {
  return keeper_of(role, replica).address.empty()
             ? ""
             : layout_.nodes[place_of(role, replica).node].name;
}

std::string NodeSite::interface(const Role& role, int replica) const {
  const std::string& own = keeper_of(role, replica).interface;
  return own.empty() ? facts_.interface : own;
}

std::string NodeSite::name(const Role& role, int replica) const {
  const std::string stated = job_.host.gang.job.hostname_of(role, replica);
  return job_.host.share.has_views && !stated.empty() ? stated : host(role, replica);
}

std::string NodeSite::address(const Role& role, int replica) const {
  const std::string node = host(role, replica);
  std::string& known = addresses_[node];
  if (known.empty()) known = claim_ ? numeric_address(node) : node;
  return known;
}

Strings NodeSite::own_hosts() const {
  std::set<std::string> hosts;
  for (const KeeperReport& keeper : layout_.keepers) hosts.insert(keeper.gate().host);
  if (job_.host.share.has_views) hosts.merge(stated_hostnames(job_.host.gang.job));
  hosts.erase("");
  return {hosts.begin(), hosts.end()};
}

std::string NodeSite::secret(const Setting& setting) const {
  return claim_ ? job_.host.share.secrets.at({setting.source, setting.value})
                : Site::secret(setting);
}

int NodeSite::port(const std::string& name, PortWish wish) {
  constexpr int kMostTries = 200;
  if (const auto known = ports_.find(name); known != ports_.end()) return known->second;
  // One that is fixed may have several owners, each on its node.
  const bool is_shared = wish.fixed && std::ranges::any_of(ports_, [&](const auto& other) {
                           return other.second == wish.usual;
                         });
  if (!claim_ || is_shared || ((wish.fixed || wish.preferred) && claim_(wish.usual)))
    return ports_[name] = wish.usual;
  if (wish.fixed) {
    throw Error(format("port {} is not free on every node; without `port`, Covey picks one that is",
                       wish.usual));
  }
  for (int tries = 0; tries < kMostTries; ++tries) {
    if (const int port = random_port(); claim_(port)) return ports_[name] = port;
  }
  throw Error("no port was found that is free on every node");
}

std::optional<Strings> NodeSite::gpus(const Role& role, int replica) const {
  const NodePlace& place = place_of(role, replica);
  // MPICH's launcher would pass an empty list on to the nodes that have GPUs.
  if (!deals_gpus_ || layout_.nodes[place.node].gpus == 0) return std::nullopt;
  if (role.resources.gpus == 0) return Strings();
  const std::optional<Strings>& all = layout_.keepers[place.node].gpus;
  if (!all || std::ssize(*all) < place.first_gpu + role.resources.gpus) return std::nullopt;
  return Strings(all->begin() + place.first_gpu,
                 all->begin() + place.first_gpu + role.resources.gpus);
}

bool NodeSite::may_see_accelerators(const Role& role) const {
  // A cluster need not know of a node's GPUs.
  return role.resources.gpus > 0 || (!deals_gpus_ && !job_.contains_processes);
}

int NodeSite::cpus_per_process(const Role& role) const {
  const size_t node = place_of(role, 0).node;
  // A role that states no CPUs gets its part of whatever the allocation has.
  const int cpus = cpus_per_replica(role);
  const int part = cpus * layout_.nodes[node].cpus / cpus_asked_[node];
  return std::max(
      1, (role.resources.cpu_millis > 0 ? std::min(cpus, part) : part) / role.process_count());
}

std::vector<int> NodeSite::cpus(const Role& role, int replica) const {
  const NodePlace& place = place_of(role, replica);
  const std::vector<int>& all = layout_.keepers[place.node].cpus;
  const int asked = cpus_asked_[place.node];
  const int given = layout_.nodes[place.node].cpus + layout_.nodes[place.node].idle_threads;
  if (std::ssize(all) != given || given < asked || asked == cpus_per_replica(role)) return {};
  return {all.begin() + place.first_cpu * given / asked,
          all.begin() + (place.first_cpu + cpus_per_replica(role)) * given / asked};
}

std::optional<std::string> NodeSite::inherited(const std::string& name) const {
  if (name != "PATH" || job_.host.options.on_nodes != OnNodes::kImages) return get_env(name);
  return std::nullopt;
}

std::string NodeSite::command_socket(const Role& role, int replica) const {
  return format("@covey/{}/{}/{}-{}", facts_.job_id, attempt_, role.name, replica);
}

std::string NodeSite::remote_command_socket(const Role& role, int replica) const {
  return covey::remote_command_socket(keeper_of(role, replica).gate(),
                                      command_socket(role, replica), key_path());
}

Strings NodeSite::mpi_launcher() const {
  return job_.mpi_launcher ? job_.mpi_launcher(rank_file()) : Strings();
}

std::string NodeSite::scratch() {
  std::string path = facts_.files + "/scratch";
  if (claim_ && !std::exchange(has_scratch_, true)) make_directories(path, 0700);
  return path;
}

Json NodeSite::call_plugin(const std::string& name, const Json& request) {
  return call_external_plugin(name, request, job_.host.gang.job.directory);
}

}  // namespace covey
