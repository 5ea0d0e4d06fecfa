#include "targets/nodes/standing_nodes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "base/format.h"
#include "base/json.h"
#include "runtime/protocol/link_messages.h"
#include "system/http/connection.h"
#include "system/os/file.h"
#include "system/os/mailbox.h"
#include "system/os/system.h"
#include "targets/nodes/in_parallel.h"

namespace covey {

COVEY_JSON_MEMBERS(StandingNode, name, cpus, gpus, keeper, disk)
COVEY_JSON_MEMBERS(StandingTerms, key, lost_after, nodes, head, is_relaunch, keeps_copy)

struct StandingNodes::Shared {
  std::mutex mutex;
  std::set<size_t> lost;
  std::multimap<size_t, int> visits;              // To be broken off if the node is lost.
  std::map<size_t, std::pair<Fd, Instant>> idle;  // The latest connections, and their last use.

  bool has_lost(size_t node) {
    const std::scoped_lock lock(mutex);
    return lost.contains(node);
  }
};

namespace {

bool answers_within(const Fd& gate, Duration time) {
  pollfd answer{gate.get(), POLLIN, 0};
  return poll(&answer, 1, static_cast<int>(time / std::chrono::milliseconds(1))) > 0;
}

Strings names_in(const std::string& file) { return split(try_read_file(file).value_or(""), '\n'); }

}  // namespace

std::string lost_nodes_file(const JobDir& dir) { return dir.path + "/files/lost"; }
std::string known_losses_file(const JobDir& dir) { return dir.path + "/files/lost-known"; }
std::string unsaved_nodes_file(const JobDir& dir) { return dir.path + "/files/unsaved"; }

StandingNodes::StandingNodes(StandingTerms terms, NodeDir dir, JobDir supervisor)
    : terms_(std::move(terms)),
      dir_(std::move(dir)),
      supervisor_(std::move(supervisor)),
      shared_(std::make_shared<Shared>()),
      has_files_(terms_.nodes.size()) {
  const Strings lost = names_in(lost_nodes_file(supervisor_));
  std::map<std::string, size_t> first;
  for (const StandingNode& node : terms_.nodes) {
    if (std::ranges::count(lost, node.name) > 0) shared_->lost.insert(disks_.size());
    disks_.push_back(first.try_emplace(node.disk, disks_.size()).first->second);
  }
  // A job that had several disks before it lost nodes has its latest files in the collection.
  if (first.size() == 1 && !dir_.has_collection()) return;
  const auto collected = dir_.areas(true);
  for (size_t area = 0; area < collected.size(); ++area) {
    make_directories(collected.at(area).path);
    files_.add(dir_.areas().at(area), collected.at(area).path);
  }
  files_.keep_notes_in(parent_of(supervisor_.deputy()));
  files_.hold_saves(dir_.path + "/files");
  if (terms_.is_relaunch) files_.await({-1, "missing"});
  copy_ = files_.redirected(collected);
  list_unsaved({disks_.begin(), disks_.end()});
}

// In place, since a shorter list has to fit on a full disk too.
void StandingNodes::list_unsaved(const std::set<size_t>& disks) const {
  std::string names;
  for (const size_t disk : disks)
    names += terms_.nodes[disk == disk_of(terms_.head) ? terms_.head : disk].name + "\n";
  const Fd file = try_open(unsaved_nodes_file(supervisor_), O_WRONLY | O_CREAT);
  if (!write_all(file.get(), names) || ftruncate(file.get(), std::ssize(names)) != 0)
    throw_errno("cannot write " + unsaved_nodes_file(supervisor_));
}

// A new connection each time, since an old one may take long to recover from an outage.
void StandingNodes::send_beats(const std::function<void(size_t, const std::string&)>& on_silence) {
  const Duration beat = terms_.lost_after / kBeatsUntilLost;
  for (size_t node = 0; node < terms_.nodes.size(); ++node) {
    start_thread([shared = shared_, address = terms_.nodes[node].keeper.gate(), key = terms_.key,
                  patience = terms_.lost_after, beat, node, on_silence] {
      std::string why = "it is silent";
      for (Instant heard = now(); now() < heard + patience;) {
        std::this_thread::sleep_for(beat);
        if (shared->has_lost(node)) return;
        try {
          const Fd gate = dial_gate(address, key);
          send_frame(gate.get(), {{"type", "beat"}});
          if (answers_within(gate, beat) && !read_frame(gate.get()).empty()) heard = now();
        } catch (const ConnectionRefused&) {
          on_silence(node, "its keeper has ended");
          return;
        } catch (const Error& error) {
          why = error.what();
        }
      }
      on_silence(node, format("it cannot be reached: {}", why));
    });
  }
}

bool StandingNodes::lose(size_t node) {
  const std::scoped_lock lock(shared_->mutex);
  if (!shared_->lost.insert(node).second) return false;
  for (const auto& [visited, gate] : shared_->visits) {
    if (visited == node) shutdown(gate, SHUT_RDWR);
  }
  Strings names;
  for (const size_t lost : shared_->lost) names.push_back(terms_.nodes[lost].name);
  try {
    write_file(lost_nodes_file(supervisor_), join(names, "\n"));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they then keep their votes.
  }
  return true;
}

bool StandingNodes::has_lost(size_t node) const { return shared_->has_lost(node); }

bool StandingNodes::is_outvoted() const {
  const size_t known = names_in(known_losses_file(supervisor_)).size();
  const std::scoped_lock lock(shared_->mutex);
  const size_t others = shared_->lost.size() - shared_->lost.count(terms_.head);
  return others > known && is_majority(others - known, terms_.nodes.size() - known);
}

std::optional<size_t> StandingNodes::way_to(size_t disk) const {
  for (size_t node = disk; node < disks_.size(); ++node) {
    if (disks_[node] == disk && !has_lost(node)) return node;
  }
  return std::nullopt;
}

Contributor StandingNodes::contributor(size_t disk) const {
  return {static_cast<int>(disk), terms_.nodes[disk].keeper.host};
}

void StandingNodes::note_writer(size_t node) {
  unsaved_.insert(disk_of(node));
  files_.await(contributor(disk_of(node)));
}

void StandingNodes::forget_lost_writes() {
  files_.end_attempt();
  std::erase_if(unsaved_, [this](size_t disk) { return !way_to(disk); });
}

void StandingNodes::visit(size_t node, const std::function<void(const Fd&)>& work) const {
  std::unique_lock lock(shared_->mutex);
  auto [gate, used] = std::exchange(shared_->idle[node], {});
  lock.unlock();
  if (!gate || now() > used + std::chrono::seconds(1))
    gate = dial_gate(terms_.nodes[node].keeper.gate(), terms_.key);
  lock.lock();
  if (shared_->lost.contains(node)) throw ConnectionError("it is lost");
  const auto entry = shared_->visits.emplace(node, gate.get());
  lock.unlock();
  std::exception_ptr failure;
  try {
    work(gate);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  lock.lock();
  shared_->visits.erase(entry);
  if (failure) std::rethrow_exception(failure);
  shared_->idle[node] = {std::move(gate), now()};
}

RoundOutcome StandingNodes::exchange(const FileRound& round) {
  RoundOutcome outcome;
  std::mutex mutex;
  using Work = std::function<void(size_t disk, const Fd& gate, const Contributor& who)>;
  const auto on_each = [&](const std::vector<size_t>& disks, const Work& work) {
    in_parallel(disks.size(), [&](size_t index) {
      const size_t disk = disks[index];
      try {
        if (const auto node = way_to(disk))
          visit(*node, [&](const Fd& gate) { work(disk, gate, contributor(disk)); });
      } catch (const std::exception& error) {
        const std::scoped_lock lock(mutex);
        outcome.problems[disk] = format("{}: {}", terms_.nodes[disk].name, error.what());
        if (dynamic_cast<const ConnectionError*>(&error) == nullptr) outcome.may_pass = false;
      }
    });
  };
  std::vector<size_t> sources;
  for (const auto& [disk, writers] : round.collected) sources.push_back(disk);
  on_each(sources, [&](size_t disk, const Fd& gate, const Contributor& who) {
    const Strings remarks = files_.collect(gate, who, round.collected.at(disk));
    const std::scoped_lock lock(mutex);
    for (const std::string& remark : remarks)
      outcome.unreadable[disk].push_back(format("{}: {}", terms_.nodes[disk].name, remark));
  });
  // No rank may start from other files than its peers.
  if (!outcome.problems.empty() && !round.supplied.empty()) return outcome;
  if (!round.supplied.empty()) {
    try {
      outcome.remarks = files_.release();
    } catch (const Error& error) {
      return {
          {{disk_of(terms_.head), format("{}: {}", terms_.nodes[terms_.head].name, error.what())}},
          false};
    }
    for (size_t disk = 0; disk < disks_.size(); ++disk) {
      if (!way_to(disk)) files_.forget_writer(contributor(disk));
    }
  }
  on_each({round.supplied.begin(), round.supplied.end()},
          [&](size_t disk, const Fd& gate, const Contributor& who) {
            files_.update(gate, who, std::exchange(has_files_[disk], 0) == 0);
            has_files_[disk] = 1;
            if (disk != disk_of(terms_.head))
              update_files(gate, list_files(round.attempt_files), {}, {round.attempt_files});
          });
  // Only between starts, which should not wait for it.
  for (size_t disk = 0; terms_.keeps_copy && round.supplied.empty() && disk < disks_.size();
       ++disk) {
    if (disks_[disk] != disk || disk == disk_of(terms_.head) || !way_to(disk)) continue;
    on_each({disk}, [&](size_t, const Fd& gate, const Contributor&) {
      copy_.update(gate, {-1, "copy"}, std::exchange(copy_disk_, std::nullopt) != disk);
      copy_disk_ = disk;
    });
    break;
  }
  return outcome;
}

void StandingNodes::begin_round(FileRound round, std::function<void()> done) {
  round_ = std::move(round);
  const auto promise = std::make_shared<std::promise<RoundOutcome>>();
  outcome_ = promise->get_future();
  start_thread([this, promise, done = std::move(done)] {
    promise->set_value(exchange(round_));
    done();
  });
}

RoundOutcome StandingNodes::finish_round() {
  RoundOutcome outcome = outcome_.get();
  for (const auto& [disk, writers] : round_.collected) {
    if (writers == Writers::kGone && !outcome.problems.contains(disk) &&
        !outcome.unreadable.contains(disk) && way_to(disk))
      unsaved_.erase(disk);
  }
  return outcome;
}

void StandingNodes::wind_up(bool clears) {
  if (is_in_round()) finish_round();
  if (has_several_disks()) {
    FileRound round;
    for (const size_t disk : unsaved_) round.collected[disk] = Writers::kGone;
    terms_.keeps_copy = false;
    begin_round(std::move(round), [] {});
    finish_round();
    list_unsaved(unsaved_);
  }
  in_parallel(terms_.nodes.size(), [&](size_t node) {
    const size_t disk = disks_[node];
    if (has_lost(node)) return;
    const Json request{{"type", "dismiss"},
                       {"clears", clears && node != terms_.head &&
                                      (!has_several_disks() || !unsaved_.contains(disk))},
                       {"isOwner", disk != disk_of(terms_.head) && way_to(disk) == node}};
    visit(node, [&](const Fd& gate) {
      send_frame(gate.get(), request);
      answers_within(gate, terms_.lost_after);
    });
  });
}

}  // namespace covey
