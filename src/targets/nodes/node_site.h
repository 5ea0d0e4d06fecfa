#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "runtime/protocol/link_messages.h"
#include "targets/host/host_job.h"
#include "targets/nodes/keeper.h"
#include "targets/nodes/placement.h"

namespace covey {

// A job for nodes that have its files at the same paths as this machine.
struct NodeJob {
  HostJob host;
  std::string executable;  // Covey, as the job's processes can run it.
  std::string interface;
  bool warns_with_sigusr1 = false;
  // Each process is put in an image by the target, which sees to its mounts and devices.
  bool contains_processes = false;
  // As for a Site, given a file with the node of each rank. May be empty.
  std::function<Strings(const std::string& rank_file)> mpi_launcher;
  Duration hold_time = kRemoteHoldTime;
};

// Where a job's replicas are.
struct NodeLayout {
  std::vector<NodeShare> nodes;
  std::vector<KeeperReport> keepers;  // By node.
  NodePlacement places;

  // With a made-up node for each replica.
  static NodeLayout imagined(const Job& job);
};

// A job's nodes, for one attempt.
class NodeSite final : public Site {
 public:
  // True if the port is now the job's on every node. Without one, the site is a preview.
  using PortClaim = std::function<bool(int port)>;

  NodeSite(const NodeJob& job, NodeLayout layout, std::string files, int attempt, PortClaim claim);
  NodeSite(const NodeSite&) = delete;
  NodeSite& operator=(const NodeSite&) = delete;
  ~NodeSite() override;

  const Facts& facts() const override { return facts_; }
  std::string host(const Role& role, int replica) const override;
  std::string name(const Role& role, int replica) const override;
  std::string address(const Role& role, int replica) const override;
  std::string machine(const Role& role, int replica) const override;
  std::string interface(const Role& role, int replica) const override;
  Strings own_hosts() const override;
  std::string secret(const Setting& setting) const override;
  int port(const std::string& name, PortWish wish) override;
  std::optional<Strings> gpus(const Role& role, int replica) const override;
  bool may_see_accelerators(const Role& role) const override;
  int cpus_per_process(const Role& role) const override;
  std::optional<std::string> inherited(const std::string& name) const override;
  std::string command_socket(const Role& role, int replica) const override;
  std::string remote_command_socket(const Role& role, int replica) const override;
  Strings mpi_launcher() const override;
  std::string scratch() override;
  Json call_plugin(const std::string& name, const Json& request) override;

  const NodeLayout& layout() const { return layout_; }
  const std::map<std::string, int>& ports() const { return ports_; }
  void adopt_ports(std::map<std::string, int> ports) { ports_ = std::move(ports); }

  // The files that these name: the job's key, and the node of each rank.
  std::string key_path() const { return facts_.files + "/key"; }
  std::string key_file() override { return key_path(); }
  std::string rank_file() const { return facts_.files + "/rank-nodes"; }
  // All of the job's, with commas.
  const std::string& node_list() const { return node_list_; }
  // Of each training replica, in the order of their ranks.
  const Strings& training_nodes() const { return training_nodes_; }

  // Its part of the node's. Empty if it has them all, or if none are set aside.
  std::vector<int> cpus(const Role& role, int replica) const;

 private:
  const KeeperReport& keeper_of(const Role& role, int replica) const;
  const NodePlace& place_of(const Role& role, int replica) const;

  const NodeJob& job_;
  NodeLayout layout_;
  int attempt_;
  PortClaim claim_;
  Facts facts_;
  std::vector<int> cpus_asked_;  // By node.
  std::string node_list_;
  Strings training_nodes_;
  std::map<std::string, int> ports_;
  mutable std::unordered_map<std::string, std::string> addresses_;
  bool deals_gpus_ = false;
  bool has_scratch_ = false;
};

}  // namespace covey
