#pragma once

// Which queued job goes next, and why the others wait. It does no I/O and reads no clock, so the
// server and the simulator get the same answers.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/enum_names.h"
#include "base/time.h"
#include "core/scheduler/amount.h"

namespace covey {

// The caller's number for a job. Of two jobs submitted at one instant, the lower came first.
using Ticket = int64_t;

enum class Policy : uint8_t { kFair, kFifo };
constexpr auto names_of(Policy) { return enum_names("fair", "fifo"); }

// Whose jobs a priority counts against: those of the same owner, or everybody's.
enum class PriorityScope : uint8_t { kOwner, kAll };
constexpr auto names_of(PriorityScope) { return enum_names("owner", "all"); }

struct QueueTerms {
  std::string name;
  double weight = 1;
  Amount guarantee;
  Amount ceiling = kBoundless;
  bool time_slicing = true;  // In a backlog, its jobs may be preempted for having run many hours.
  PriorityScope priority_scope = PriorityScope::kOwner;
};

// `count` replicas, each of which needs `each` on one node.
struct Part {
  Amount each;
  int count = 1;
};

struct Claim {
  Ticket ticket = 0;
  std::string queue;
  int priority = 0;
  Instant submitted;
  std::vector<Part> parts;
  // The longest that it can hold its resources, if the job has a timeout.
  std::optional<Duration> time_limit;
  int64_t group = 0;  // 0: none. At most `parallel` jobs of a group run at once; 0 is no cap.
  int parallel = 0;
  Duration
      served{};  // How long it ran before it was preempted. The rest of its age counts as waiting.
  bool is_loan = false;   // A part of another job, and not counted as one.
  std::string owner;      // The same for all jobs of a group.
  bool resumable = true;  // If not, it is stopped only for another queue's guarantee.
};

// The job holds its resources from now until remove().
struct StartJob {
  Ticket ticket = 0;
  std::vector<int> nodes;  // For each replica, in the order of the parts.
};
// The job is to be stopped, and holds its resources until remove(). It is asked for once.
struct PreemptJob {
  Ticket ticket = 0;
  Ticket in_favour_of = 0;
  std::string reason;  // "a job of higher priority", "queue research takes back its guarantee".
};
using Decision = std::variant<StartJob, PreemptJob>;

enum class Obstacle : uint8_t {
  kNone,  // The next schedule() starts it.
  kResources,
  kBehind,       // Other jobs go first.
  kReservation,  // It would fit, and could delay a job that is blocked.
  kCeiling,
  kSweep,
  kPreempting,  // Jobs are being stopped to make room for it.
  kNeverFits,   // The capacity or the ceiling shrank after it was accepted.
};
constexpr auto names_of(Obstacle) {
  return enum_names("none", "resources", "behind", "reservation", "ceiling", "sweep", "preempting",
                    "never-fits");
}

struct Explanation {
  Obstacle obstacle = Obstacle::kNone;
  std::string text;  // One sentence without a full stop. It names no ticket.
  Amount needed;
  Amount free;
  Amount lacking;
  int64_t ahead_count = 0;
  std::vector<Ticket> ahead;  // The first few.
  std::optional<Ticket> reserved_for;
};

struct QueueUsage {
  Amount used;
  int64_t running = 0;
  int64_t waiting = 0;
};

class Scheduler {
 public:
  Scheduler(std::vector<Amount> nodes, Policy policy);
  ~Scheduler();

  // Adds a queue or changes it. Only a queue without jobs may be removed.
  void set_queue(const QueueTerms& terms);
  void remove_queue(const std::string& name);

  // Why the job could not run even with the target to itself, as a sentence. Its queue exists.
  std::optional<std::string> refusal(const Claim& claim) const;

  // Also takes a job that refusal() objects to; that one waits, and holds up no other.
  void enqueue(const Claim& claim);

  // A job that is already running, even if there is no longer room for it.
  void adopt(const Claim& claim, const std::vector<int>& nodes, Instant since);

  // Starts a claim if there is room that no waiting job is after.
  bool lend(const Claim& claim, Instant now);

  // Forgets a job, waiting or running. A preempted job is removed and then enqueued again.
  void remove(Ticket ticket);

  // All that can be decided now. Its cost does not grow with the number of jobs that wait.
  std::vector<Decision> schedule(Instant now);

  // When schedule() could decide something although nothing else has changed.
  std::optional<Instant> deadline() const;

  // For a job that waits.
  Explanation explain(Ticket ticket, Instant now) const;

  QueueUsage usage(const std::string& queue) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace covey
