#pragma once

// The waiting jobs of one owner in one queue, arranged so that the scheduler need not look at most
// of them.
//
// Jobs that ask for the same thing share a lane, and so do the jobs of a capped sweep. If the first
// job of a lane cannot start then the rest wait too, so only the first is looked at. Long
// runners, which let others by, have lanes of their own.

#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <unordered_map>

#include "core/scheduler/scheduler.h"
#include "core/scheduler/tuning.h"

namespace covey::scheduling {

struct Entry;

inline bool is_long_runner(const Claim& claim) { return claim.served >= kSlice; }

// A job's place in its line. The least goes first.
struct Turn {
  int64_t minus_priority = 0;
  Instant submitted;
  Ticket ticket = 0;

  auto operator<=>(const Turn&) const = default;
};

class Line {
  struct Lane;

 public:
  // Where a job is, so that taking it out needs no search.
  struct Spot {
    Lane* lane = nullptr;
    std::map<Turn, Entry*>::iterator at;
  };

  // A job of a sweep that is at its cap is added as `held`.
  Spot add(Entry* entry, const Claim& claim, Turn turn, bool held);
  void remove(const Spot& spot);

  // The jobs of a held sweep keep their places, but fronts() leaves them out.
  void hold_sweep(int64_t group, bool held);

  // The first job of each lane, in turn, as far as a round looks.
  auto fronts() const { return fronts_ | std::views::values | std::views::take(kLanesInView); }
  bool has_fronts() const { return !fronts_.empty(); }

  static size_t length_of_lane(const Spot& spot) { return spot.lane->jobs.size(); }

 private:
  using Kind = std::string;  // Equal for jobs that share a lane.
  struct Lane {
    const Kind* kind = nullptr;
    std::map<Turn, Entry*> jobs;
    std::optional<std::map<Turn, Entry*>::iterator> listed;  // In fronts_, unless it is held.
  };

  void list(Lane& lane, bool wanted);

  std::unordered_map<Kind, Lane> lanes_;
  std::map<Turn, Entry*> fronts_;
};

}  // namespace covey::scheduling
