#include "targets/nodes/keepers.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {

Keepers::Keepers(EventLoop& loop, const NodeJob& job, NodeAccess& access, const JobDir& dir,
                 Handlers handlers)
    : loop_(loop),
      job_(job),
      access_(access),
      handlers_(std::move(handlers)),
      key_(random_hex(32)),
      // A new name, of which no node's NFS client remembers anything.
      key_file_(format("{}/key-{}", parent_of(dir.files(1)), random_hex(16))),
      review_(loop),
      pause_(loop) {}

Keepers::~Keepers() {
  std::erase_if(links_, [](const auto& entry) { return !entry.second; });
  for (const auto& [node, keeper] : links_) keeper->dismiss();
  const Instant give_up = now() + std::chrono::seconds(5);
  for (const auto& [node, keeper] : links_) keeper->await_end(give_up);
  unlink(key_file_.c_str());
}

void Keepers::survey() {
  const std::vector<NodeShare> nodes = access_.list_nodes();
  make_directories(parent_of(key_file_));
  write_file(key_file_, key_);
  layout_ = {nodes, std::vector<KeeperReport>(nodes.size())};
}

void Keepers::adopt(NodeLayout layout, std::string key_file) {
  const std::optional<std::string> key = try_read_file(key_file);
  if (!key) return;
  key_ = *key;
  key_file_ = std::move(key_file);
  layout_ = std::move(layout);
  for (const std::vector<NodePlace>& of_role : layout_.places) {
    for (const NodePlace& place : of_role) links_.try_emplace(place.node);
  }
  for (auto& [node, keeper] : links_) {
    keeper =
        std::make_unique<KeeperLink>(loop_, access_, layout_.keepers[node], key_, review_soon());
    if (keeper->has_ended()) keeper.reset();
  }
}

bool Keepers::has_keeper(size_t node) const { return links_.contains(node) && links_.at(node); }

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

// A cluster may take a node that has failed away, and leave the job the rest.
void Keepers::note_missing_nodes() {
  const std::vector<NodeShare> left = access_.list_nodes();
  for (const NodeShare& node : layout_.nodes) {
    if (!left.empty() && std::ranges::count(left, node.name, &NodeShare::name) == 0) {
      failed_nodes_.insert(node.name);
    }
  }
}

int Keepers::room_without(const std::set<size_t>& barred) const {
  Job trial = job_.host.gang.job;
  Role& role = *trial.find_role(trial.elastic_role()->name);
  int fits = 0;
  for (int too_many = role.elastic.value().max + 1; too_many - fits > 1;) {
    role.replicas = (fits + too_many) / 2;
    (has_places_for(trial, layout_.nodes, barred) ? fits : too_many) = role.replicas;
  }
  return fits;
}

// False if the job has to shrink first.
bool Keepers::arrange() {
  const Job& job = job_.host.gang.job;
  const Role* elastic = job.elastic_role();
  const std::set<size_t> gone =
      elastic != nullptr ? nodes_named(failed_nodes_) : std::set<size_t>();
  std::set<size_t> barred = nodes_named(shunned_);
  barred.insert(gone.begin(), gone.end());
  const bool can_spare_them = elastic != nullptr
                                  ? room_without(barred) >= elastic->elastic.value().min
                                  : !barred.empty() && has_places_for(job, layout_.nodes, barred);
  if (!can_spare_them) barred = gone;
  if (elastic != nullptr) {
    const int room = std::max(room_without(barred), elastic->elastic.value().min);
    handlers_.on_room(room);
    if (room < elastic->replicas) return false;
  }
  layout_.places = place_replicas(job, layout_.nodes, barred);
  std::erase_if(links_, [&](const auto& entry) { return barred.contains(entry.first); });
  for (const std::vector<NodePlace>& of_role : layout_.places) {
    for (const NodePlace& place : of_role) links_.try_emplace(place.node);
  }
  return true;
}

bool Keepers::muster() {
  if (!refusal_.empty()) throw Error(std::exchange(refusal_, {}));
  if (is_paused_) return false;
  try {
    if (layout_.nodes.empty()) {
      survey();
    } else if (layout_.places.empty() && job_.host.gang.job.elastic_role() != nullptr) {
      note_missing_nodes();
    }
  } catch (const PassingError& error) {
    pause(error.what());
    return false;
  }
  if (layout_.places.empty() && !arrange()) return false;
  bool all_ready = true;
  for (const auto& [node, keeper] : links_) {
    if (!keeper) start(node);
    all_ready = all_ready && keeper->report() && !keeper->has_ended();
    if (keeper->report()) layout_.keepers[node] = *keeper->report();
  }
  return all_ready;
}

Callback Keepers::review_soon() {
  return [this] { review_.set({}, [this] { review(); }); };
}

void Keepers::start(size_t node) {
  KeeperOrder order = access_.keeper_order(layout_.nodes[node]);
  order.key_file = key_file_;
  // On the port that it had before, which replicas that run on may have been told.
  const Strings argv{job_.executable, "__node", std::to_string(layout_.keepers[node].port)};
  links_[node] = std::make_unique<KeeperLink>(
      loop_, access_, access_.command_on(layout_, node, argv), order, key_, review_soon());
}

Strings Keepers::failed_nodes() {
  for (const auto& [node, keeper] : links_) {
    if (keeper && keeper->lost_its_node()) failed_nodes_.insert(layout_.nodes[node].name);
  }
  return {failed_nodes_.begin(), failed_nodes_.end()};
}

void Keepers::review() {
  failed_nodes();
  for (auto& [node, keeper] : links_) {
    if (!keeper || !keeper->has_ended()) continue;
    const std::string complaint = keeper->complaint();
    const bool may_pass = keeper->may_pass();
    const bool was_ready = std::exchange(keeper, nullptr)->report().has_value();
    if (was_ready) {
      handlers_.on_lost(node, complaint);
    } else if (may_pass) {
      pause(complaint);
    } else {
      refusal_ = format("no {} could be started on {}: {}", access_.command_noun(),
                        layout_.nodes[node].name, complaint);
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

void Keepers::give_up(size_t node) { links_.at(node).reset(); }

NodeLayout Keepers::claim_gpus() {
  NodeLayout layout = layout_;
  std::map<size_t, int> wanted;
  for (size_t role = 0; role < layout.places.size(); ++role) {
    for (const NodePlace& place : layout.places[role])
      wanted[place.node] += job_.host.gang.job.roles[role].resources.gpus;
  }
  for (const auto& [node, count] : wanted) {
    std::optional<Strings>& gpus = layout.keepers[node].gpus;
    if (count == 0 || !gpus || std::ssize(*gpus) < count) continue;
    const Strings claimed = links_.at(node)->claim_gpus(count).value_or(*gpus);
    if (std::ssize(claimed) < count) {
      throw Error(format("it needs {} on {}, and other jobs in this allocation leave {} of {}",
                         counted(count, "GPU"), layout.nodes[node].name, claimed.size(),
                         gpus->size()));
    }
    gpus = claimed;
  }
  return layout;
}

void Keepers::claim_gpus_again(const NodeLayout& claimed) {
  for (const auto& [node, keeper] : links_) {
    const std::optional<Strings>& gpus = claimed.keepers.at(node).gpus;
    if (keeper && gpus && gpus != layout_.keepers[node].gpus)
      keeper->claim_gpus(static_cast<int>(gpus->size()), *gpus);
  }
}

bool Keepers::claim_port(int port) {
  // Two shares may be of one node, whose second keeper would find the first one's claim.
  std::set<std::string> asked;
  return std::ranges::all_of(links_, [&](const auto& entry) {
    return !entry.second || !asked.insert(layout_.nodes[entry.first].name).second ||
           entry.second->claim_port(port);
  });
}

void Keepers::release_ports() {
  for (const auto& [node, keeper] : links_) {
    if (keeper) keeper->release_ports();
  }
}

}  // namespace covey
