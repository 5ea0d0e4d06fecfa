#pragma once

// Who holds what and who waits. It keeps the sums, and decides nothing.

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/scheduler/line.h"
#include "core/scheduler/placement.h"

namespace covey::scheduling {

enum class EntryState : uint8_t {
  kNowhere,
  kMisfit,   // Waits outside the line, because it could never run.
  kWaiting,  // In its owner's line.
  kHeir,     // Has been promised a placement that victims have yet to leave.
  kRunning,
  kLeaving,  // A victim.
};

// One user's part of a queue. Under `fifo` a queue has one for all of its jobs.
struct Owner {
  Line line;
  Amount held;             // By its heirs and running jobs, without victims.
  int64_t last_start = 0;  // The count of all starts, when it last had one.
  int64_t entry_count = 0;
};

struct Queue {
  QueueTerms terms;
  Amount ceiling;  // That of the terms, but boundless where the nodes have no more anyway.
  std::map<std::string, Owner> owners;  // Those who have jobs in it.
  QueueUsage usage;
  Amount leaving;
  Amount promised;
  // How far it has lately been ahead of the queue that last started a job, as a weighted share.
  double lead = 0;
  double last_job_share = 0;

  // What it will hold once its victims have left and its heirs have started.
  Amount settled() const { return usage.used - leaving + promised; }
  Amount headroom() const;
  // Those of every owner's line.
  std::vector<Entry*> fronts() const;
  bool has_fronts() const;
};

struct Entry {
  Claim claim;
  Amount total;
  Queue* queue = nullptr;
  Owner* owner = nullptr;
  EntryState stage = EntryState::kNowhere;
  bool just_started = false;  // In the round that is being decided.
  bool passed_over = false;   // Likewise.
  bool has_reserved = false;  // A job has been turned away for its sake.
  int victims_left = 0;       // Of an heir.
  Line::Spot spot;            // While kWaiting.
  Placement placement;        // From kHeir on.
  Instant since;              // From kRunning on.
  Ticket in_favour_of = 0;    // While kLeaving.

  Duration waited(Instant now) const { return now - claim.submitted - claim.served; }
};

// Whether the priorities of two jobs count against each other.
bool share_priorities(const Entry& a, const Entry& b);

// Low priority first, then the youngest.
struct CheapestFirst {
  bool operator()(const Entry* a, const Entry* b) const;
};

class ResourceTable {
 public:
  ResourceTable(Room nodes, Policy policy);

  void set_queue(const QueueTerms& terms);
  void remove_queue(const std::string& name);

  void add_waiting(const Claim& claim);
  void add_running(const Claim& claim, Placement placement, Instant since);
  void remove(Ticket ticket);

  void start(Entry& entry, Placement placement, Instant now);
  void promise(Entry& entry, Placement placement);
  void evict(Entry& victim, Entry& heir);
  void return_to_line(Entry& entry);

  Policy policy() const { return policy_; }
  const Room& nodes() const { return nodes_; }
  const Amount& capacity() const { return capacity_; }
  const Room& free() const { return free_; }
  // What will be free once victims have left and heirs have started.
  const Room& free_later() const { return free_later_; }
  // What is free and promised to nobody, or to nobody but `heir`.
  Room available(const Entry* heir = nullptr) const;

  std::map<std::string, Queue>& queues() { return queues_; }
  const std::map<std::string, Queue>& queues() const { return queues_; }
  const std::unordered_map<Ticket, Entry>& entries() const { return entries_; }
  const std::set<Entry*, CheapestFirst>& running() const { return running_; }  // No victims.
  const std::vector<Entry*>& heirs() const { return heirs_; }
  bool has_victims() const { return victim_count_ > 0; }

  Turn turn_of(const Claim& claim) const;
  bool sweep_is_full(const Claim& claim) const;
  double weighted_share(const Queue& queue, const Amount& held) const;

 private:
  const std::string& owner_key(const Claim& claim) const;
  Entry& create(const Claim& claim);
  void enter(Entry& entry, EntryState stage);
  void leave(Entry& entry);
  void count_in_sweep(const Claim& claim, int change);

  Room nodes_;
  Amount capacity_;
  Policy policy_;
  Room free_;
  Room free_later_;
  std::map<std::string, Queue> queues_;
  std::unordered_map<Ticket, Entry> entries_;
  std::set<Entry*, CheapestFirst> running_;
  std::vector<Entry*> heirs_;
  int victim_count_ = 0;
  int64_t start_count_ = 0;
  std::unordered_map<int64_t, int> active_in_sweep_;  // Heirs, running jobs and victims.
};

}  // namespace covey::scheduling
