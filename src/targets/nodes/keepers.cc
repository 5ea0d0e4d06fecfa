#include "targets/nodes/keepers.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/kubernetes/pods/agent_pod.h"
#include "targets/nodes/node_orders.h"

namespace covey {

Keepers::Keepers(EventLoop& loop, const NodeJob& job, const AllocationUse& allocation_use,
                 Handlers handlers)
    : loop_(loop),
      job_(job),
      allocation_use_(allocation_use),
      handlers_(std::move(handlers)),
      key_(random_hex(32)),
      // A new name, of which no node's NFS client remembers anything.
      key_file_(format("{}/key-{}", parent_of(allocation_use.dir.files(1)), random_hex(16))),
      review_(loop),
      pause_(loop) {}

Keepers::~Keepers() {
  std::erase_if(steps_, [](const auto& entry) { return !entry.second; });
  for (const auto& [node, step] : steps_) step->dismiss();
  const Instant give_up = now() + std::chrono::seconds(5);
  for (const auto& [node, step] : steps_) step->await_end(give_up);
  unlink(key_file_.c_str());
}

void Keepers::survey() {
  const Allocation allocation = client_.allocation(allocation_use_.slurm_job);
  if (allocation.nodes.empty())
    throw Error(format("scontrol shows no nodes for Slurm job {}", allocation_use_.slurm_job));
  const Job& job = job_.local.gang.job;
  Diagnostics reported_before;
  if (allocation_use_.is_own)
    components_ = request_for_job(job, job_.options, reported_before).components;
  make_directories(parent_of(key_file_));
  write_file(key_file_, key_);
  // An image has no reason to have the libraries of this program.
  if (job_.options.container == ImageRunner::kPyxis) {
    make_directories(parent_of(job_.executable));
    write_file(job_.executable, bytes_of(StaticProgram::kAgent), 0755);
  }
  layout_ = {allocation.nodes, std::vector<KeeperReport>(allocation.nodes.size())};
  is_heterogeneous_ = allocation.components > 1;
  if (allocation.time_left) time_limit_ = now() + *allocation.time_left;
}

void Keepers::rearrange(const Strings& shunned) {
  shunned_ = {shunned.begin(), shunned.end()};
  layout_.places.clear();
}

std::set<size_t> Keepers::nodes_named(const std::set<std::string>& names) const {
  std::set<size_t> nodes;
  for (size_t node = 0; node < layout_.nodes.size(); ++node) {
    if (names.contains(layout_.nodes[node].name) || names.contains(layout_.keepers[node].host)) {
      nodes.insert(node);
    }
  }
  return nodes;
}

// Under --no-kill, Slurm takes a node that has failed out of the allocation.
void Keepers::note_missing_nodes() {
  const std::vector<NodeShare> left = client_.allocation(allocation_use_.slurm_job).nodes;
  for (const NodeShare& node : layout_.nodes) {
    if (!left.empty() && std::ranges::count(left, node.name, &NodeShare::name) == 0) {
      failed_nodes_.insert(node.name);
    }
  }
}

int Keepers::room_without(const std::set<size_t>& barred) const {
  Job trial = job_.local.gang.job;
  Role& role = *trial.find_role(trial.elastic_role()->name);
  int fits = 0;
  for (int too_many = role.elastic.value().max + 1; too_many - fits > 1;) {
    role.replicas = (fits + too_many) / 2;
    (has_places_for(trial, layout_.nodes, components_, barred) ? fits : too_many) = role.replicas;
  }
  return fits;
}

// False if the job has to shrink first.
bool Keepers::arrange() {
  const Job& job = job_.local.gang.job;
  const Role* elastic = job.elastic_role();
  const std::set<size_t> gone =
      elastic != nullptr ? nodes_named(failed_nodes_) : std::set<size_t>();
  std::set<size_t> barred = nodes_named(shunned_);
  barred.insert(gone.begin(), gone.end());
  const bool can_spare_them =
      elastic != nullptr
          ? room_without(barred) >= elastic->elastic.value().min
          : !barred.empty() && has_places_for(job, layout_.nodes, components_, barred);
  if (!can_spare_them) barred = gone;
  if (elastic != nullptr) {
    const int room = std::max(room_without(barred), elastic->elastic.value().min);
    handlers_.on_room(room);
    if (room < elastic->replicas) return false;
  }
  layout_.places = place_replicas(job, layout_.nodes, components_, barred);
  std::erase_if(steps_, [&](const auto& entry) { return barred.contains(entry.first); });
  for (const std::vector<NodePlace>& of_role : layout_.places) {
    for (const NodePlace& place : of_role) steps_.try_emplace(place.node);
  }
  return true;
}

bool Keepers::muster() {
  if (!refusal_.empty()) throw Error(std::exchange(refusal_, {}));
  if (is_paused_) return false;
  try {
    if (layout_.nodes.empty()) {
      survey();
    } else if (layout_.places.empty() && job_.local.gang.job.elastic_role() != nullptr) {
      note_missing_nodes();
    }
  } catch (const SlurmError& error) {
    if (!error.may_pass()) throw;
    pause(error.what());
    return false;
  }
  if (layout_.places.empty() && !arrange()) return false;
  bool all_ready = true;
  for (const auto& [node, step] : steps_) {
    if (!step) start(node);
    all_ready = all_ready && step->report() && !step->has_ended();
    if (step->report()) layout_.keepers[node] = *step->report();
  }
  return all_ready;
}

void Keepers::start(size_t node) {
  Program srun{keeper_command(job_, layout_, node, is_heterogeneous_,
                              parent_of(allocation_use_.dir.files(1)), layout_.keepers[node].port),
               client_.environment(), "/"};
  srun.environment.push_back("SLURM_JOB_ID=" + allocation_use_.slurm_job);
  steps_[node] = std::make_unique<KeeperStep>(loop_, std::move(srun), key_, key_file_,
                                              [this] { review_.set({}, [this] { review(); }); });
}

Strings Keepers::failed_nodes() {
  for (const auto& [node, step] : steps_) {
    if (step && step->lost_its_node()) failed_nodes_.insert(layout_.nodes[node].name);
  }
  return {failed_nodes_.begin(), failed_nodes_.end()};
}

void Keepers::review() {
  failed_nodes();
  for (auto& [node, step] : steps_) {
    if (!step || !step->has_ended()) continue;
    const std::string complaint = step->complaint();
    const bool was_ready = std::exchange(step, nullptr)->report().has_value();
    if (was_ready) {
      handlers_.on_lost(node, complaint);
    } else if (is_passing_trouble(complaint)) {
      pause(complaint);
    } else {
      refusal_ = format("no step could be started on {}: {}", layout_.nodes[node].name, complaint);
    }
  }
  handlers_.on_change();
}

void Keepers::pause(const std::string& trouble) {
  is_paused_ = true;
  handlers_.on_delay(trouble + "; Covey keeps trying");
  pause_.set(std::chrono::seconds(1), [this] {
    is_paused_ = false;
    handlers_.on_change();
  });
}

void Keepers::give_up(size_t node) { steps_.at(node).reset(); }

NodeLayout Keepers::claim_gpus() {
  NodeLayout layout = layout_;
  std::map<size_t, int> wanted;
  for (size_t role = 0; role < layout.places.size(); ++role) {
    for (const NodePlace& place : layout.places[role])
      wanted[place.node] += job_.local.gang.job.roles[role].resources.gpus;
  }
  for (const auto& [node, count] : wanted) {
    std::optional<Strings>& gpus = layout.keepers[node].gpus;
    if (count == 0 || !gpus || std::ssize(*gpus) < count) continue;
    const Strings claimed = steps_.at(node)->claim_gpus(count).value_or(*gpus);
    if (std::ssize(claimed) < count) {
      throw Error(format("it needs {} on {}, and other jobs in this allocation leave {} of {}",
                         counted(count, "GPU"), layout.nodes[node].name, claimed.size(),
                         gpus->size()));
    }
    gpus = claimed;
  }
  return layout;
}

bool Keepers::claim_port(int port) {
  // Two components may be on one node, whose second keeper would find the first one's claim.
  std::set<std::string> asked;
  return std::ranges::all_of(steps_, [&](const auto& entry) {
    return !asked.insert(layout_.nodes[entry.first].name).second || entry.second->claim_port(port);
  });
}

void Keepers::release_ports() {
  for (const auto& [node, step] : steps_) {
    if (step) step->release_ports();
  }
}

}  // namespace covey
