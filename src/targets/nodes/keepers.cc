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
      mailbox_(loop),
      review_(loop),
      late_review_(loop),
      pause_(loop) {}

Keepers::~Keepers() {
  for (const auto& [node, keeper] : keepers_) {
    if (keeper.command) {
      keeper.command->dismiss();
    } else if (keeper.link) {
      keeper.link->dismiss();
    }
  }
  const Instant give_up = now() + std::chrono::seconds(5);
  for (const auto& [node, keeper] : keepers_) {
    if (keeper.command) {
      keeper.command->await_end(give_up);
    } else if (keeper.link) {
      keeper.link->await_end(give_up);
    }
  }
  unlink(key_file_.c_str());
}

void Keepers::survey() {
  const std::vector<NodeShare> nodes = access_.list_nodes();
  const std::optional<StandingKeepers> standing = access_.standing_keepers();
  if (standing) key_ = standing->key;
  make_directories(parent_of(key_file_));
  write_file(key_file_, key_);
  layout_ = {nodes, standing ? standing->keepers : std::vector<KeeperReport>(nodes.size())};
  note_standing();
}

void Keepers::note_standing() {
  const std::optional<StandingKeepers> standing = access_.standing_keepers();
  are_standing_ = standing.has_value();
  if (standing) failed_nodes_.insert(standing->lost.begin(), standing->lost.end());
}

void Keepers::adopt(NodeLayout layout, std::string key_file) {
  const std::optional<std::string> key = try_read_file(key_file);
  if (!key) return;
  key_ = *key;
  key_file_ = std::move(key_file);
  layout_ = std::move(layout);
  note_standing();
  for (const std::vector<NodePlace>& of_role : layout_.places) {
    for (const NodePlace& place : of_role) {
      if (!is_lost(place.node)) keepers_.try_emplace(place.node);
    }
  }
  for (auto& [node, keeper] : keepers_) {
    keeper.link = link_to(layout_.keepers[node]);
    keeper.link->connect();
    if (keeper.link->has_ended()) keeper.link.reset();
  }
}

std::unique_ptr<KeeperLink> Keepers::link_to(const KeeperReport& report) {
  return std::make_unique<KeeperLink>(loop_, mailbox_, report, key_, review_soon());
}

bool Keepers::has_keeper(size_t node) const {
  return keepers_.contains(node) && keepers_.at(node).link;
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
      elastic != nullptr || are_standing_ ? nodes_named(failed_nodes_) : std::set<size_t>();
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
  try {
    layout_.places = place_replicas(job, layout_.nodes, barred);
  } catch (const Error&) {
    if (are_standing_) throw stranded();
    throw;
  }
  std::erase_if(keepers_, [&](const auto& entry) { return barred.contains(entry.first); });
  for (const std::vector<NodePlace>& of_role : layout_.places) {
    for (const NodePlace& place : of_role) keepers_.try_emplace(place.node);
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
  for (const std::vector<NodePlace>& of_role : layout_.places) {
    if (std::ranges::any_of(of_role,
                            [this](const NodePlace& place) { return is_lost(place.node); }))
      throw stranded();
  }
  start_missing();
  bool all_ready = true;
  for (const auto& [node, keeper] : keepers_) {
    all_ready = all_ready && keeper.link && keeper.link->was_ready() && !is_gone(node);
    if (keeper.link) layout_.keepers[node] = keeper.link->report();
  }
  return all_ready;
}

Callback Keepers::review_soon() {
  return [this] { review_.set({}, [this] { review(); }); };
}

void Keepers::start_missing() {
  std::map<std::string, std::vector<size_t>> batches;
  for (auto& [node, keeper] : keepers_) {
    if (keeper.is_missing() && are_standing_) {
      keeper.link = link_to(layout_.keepers[node]);
      keeper.link->connect_in_background();
    } else if (keeper.is_missing()) {
      batches[access_.batch_of(layout_, node)].push_back(node);
    }
  }
  for (const auto& [batch, nodes] : batches) start(nodes);
}

void Keepers::start(const std::vector<size_t>& nodes) {
  KeeperOrder order = access_.keeper_order();
  order.key_file = key_file_;
  // The port that it had before, which replicas that run on may have been told.
  for (const size_t node : nodes)
    order.ports[layout_.nodes[node].name] = layout_.keepers[node].port;
  const Strings argv{job_.executable, "__node", access_.node_variable()};
  const auto command = std::make_shared<KeeperCommand>(
      loop_, access_, access_.command_on(layout_, nodes, argv), order, review_soon());
  for (const size_t node : nodes) keepers_[node].command = command;
}

Strings Keepers::failed_nodes() {
  for (std::set<KeeperCommand*> asked; const auto& [node, keeper] : keepers_) {
    if (!keeper.command || !asked.insert(keeper.command.get()).second) continue;
    const std::set<std::string>& failed = keeper.command->failed_nodes();
    failed_nodes_.insert(failed.begin(), failed.end());
  }
  return {failed_nodes_.begin(), failed_nodes_.end()};
}

bool Keepers::is_gone(size_t node) const {
  const Keeper& keeper = keepers_.at(node);
  return (keeper.link && keeper.link->has_ended()) ||
         (keeper.command && keeper.command->has_lost(layout_.nodes[node].name));
}

void Keepers::review() {
  // The reason for a keeper's end travels apart from the news of it, and may come later.
  constexpr Duration kForTheReason = std::chrono::milliseconds(250);
  failed_nodes();
  for (auto& [node, keeper] : keepers_) {
    const std::string& name = layout_.nodes[node].name;
    const KeeperCommand* command = keeper.command.get();
    if (!keeper.link && command != nullptr && command->report(name) != nullptr) {
      keeper.link = link_to(*command->report(name));
      keeper.link->connect_in_background();
    }
    if (!is_gone(node)) continue;
    if (!keeper.gone_since) keeper.gone_since = now();
    if (command == nullptr || command->has_ended() || (keeper.link && command->has_lost(name)) ||
        now() - *keeper.gone_since >= kForTheReason) {
      write_off(node);
    } else {
      late_review_.set(kForTheReason / 5, [this] { review(); });
    }
  }
  std::erase_if(keepers_, [this](const auto& entry) { return is_lost(entry.first); });
  handlers_.on_change();
}

void Keepers::write_off(size_t node) {
  const Keeper keeper = std::exchange(keepers_.at(node), {});
  const std::string& name = layout_.nodes[node].name;
  std::string complaint = keeper.command ? keeper.command->complaint(name) : "";
  if (!keeper.command || (keeper.link && keeper.link->was_ready())) {
    if (are_standing_) failed_nodes_.insert(name);
    handlers_.on_lost(node, format("its {} ended{}", access_.command_noun(),
                                   complaint.empty() ? "" : ": " + complaint));
  } else if (keeper.command->may_pass()) {
    pause(complaint);
  } else if (refusal_.empty()) {
    if (keeper.link && !keeper.command->has_lost(name)) {
      complaint = format("{} refuses connections to port {}", keeper.link->report().gate().host,
                         keeper.link->report().port);
    }
    refusal_ = format("no {} could be started on {}: {}", access_.command_noun(), name, complaint);
  }
}

void Keepers::pause(const std::string& trouble) {
  is_paused_ = true;
  handlers_.on_delay(trouble + "; Covey keeps trying");
  pause_.set(std::chrono::seconds(1), [this] {
    is_paused_ = false;
    handlers_.on_change();
  });
}

void Keepers::give_up(size_t node) {
  if (are_standing_) {
    lose(node, "it cannot be reached");
  } else {
    keepers_.at(node) = {};
  }
}

void Keepers::lose(size_t node, const std::string& why) {
  if (layout_.nodes.empty()) survey();
  if (!failed_nodes_.insert(layout_.nodes[node].name).second) return;
  keepers_.erase(node);
  handlers_.on_lost(node, why);
  handlers_.on_change();
}

bool Keepers::is_lost(size_t node) const {
  return are_standing_ && failed_nodes_.contains(layout_.nodes[node].name);
}

Stranded Keepers::stranded() const {
  return Stranded(failed_nodes_.empty()
                      ? "other runs have taken the GPUs of the job's hosts"
                      : format("the job cannot go on without {}", join(failed_nodes_, ", ")));
}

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
    const Strings claimed = keepers_.at(node).link->claim_gpus(count).value_or(*gpus);
    if (std::ssize(claimed) < count && are_standing_) {
      // A spare's are not claimed until they are needed.
      layout_.nodes[node].gpus = static_cast<int>(claimed.size());
      throw stranded();
    }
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
  for (const auto& [node, keeper] : keepers_) {
    const std::optional<Strings>& gpus = claimed.keepers.at(node).gpus;
    if (keeper.link && gpus && gpus != layout_.keepers[node].gpus)
      keeper.link->claim_gpus(static_cast<int>(gpus->size()), *gpus);
  }
}

bool Keepers::claim_port(int port) {
  // Two shares may be of one node, whose second keeper would find the first one's claim.
  std::set<std::string> asked;
  return std::ranges::all_of(keepers_, [&](const auto& entry) {
    return !entry.second.link || !asked.insert(layout_.nodes[entry.first].name).second ||
           entry.second.link->claim_port(port);
  });
}

void Keepers::release_ports() {
  for (const auto& [node, keeper] : keepers_) {
    if (keeper.link) keeper.link->release_ports();
  }
}

}  // namespace covey
