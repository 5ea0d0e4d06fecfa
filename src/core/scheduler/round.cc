#include "core/scheduler/round.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/scheduler/precedence.h"
#include "core/scheduler/preemption.h"
#include "core/scheduler/reservation.h"

namespace covey::scheduling {
namespace {

// How far a round has got in one queue.
struct Cursor {
  Queue* queue = nullptr;
  std::map<OwnerOrder, Entry*> next;  // Of each owner.
  // Owners with a job that waits for resources, so that their later ones preempt nobody.
  std::set<const Owner*> blocked;
  Amount kept;  // Room under the ceiling, for a job that it has held too long.

  Entry& first() const { return *next.begin()->second; }
  bool is_blocked(const Entry& entry) const {
    return queue->terms.priority_scope == PriorityScope::kAll ? !blocked.empty()
                                                              : blocked.contains(entry.owner);
  }
};

// One pass over the queued jobs, which decides what starts and what is preempted.
class Round {
 public:
  Round(ResourceTable& resources, Instant now) : resources_(resources), now_(now) {}

  RoundResult run() && {
    settle_heirs();
    take_stock();
    for (auto& [name, queue] : resources_.queues()) {
      if (queue.has_fronts()) cursors_.push_back({&queue});
    }
    for (Cursor& cursor : cursors_) refill(cursor);
    while (Cursor* cursor = foremost()) {
      Entry& entry = cursor->first();
      if (admit(entry, *cursor)) {
        for (Cursor& any : cursors_) refill(any);  // A sweep may have filled in any queue.
        continue;
      }
      if (head_ != nullptr && resources_.policy() == Policy::kFifo) break;
      entry.passed_over = true;
      passed_over_.push_back(&entry);
      wake_at(now_ + kOverdueAfter - entry.waited(now_));
      cursor->next.erase(cursor->next.begin());
      add_next(*cursor, *entry.owner);
    }
    for (Entry* entry : passed_over_) entry->passed_over = false;
    for (Entry* entry : started_) entry->just_started = false;
    // A job is not stopped in the round that starts it, so the next one may have more to decide.
    if (!started_.empty() && preemption_failed_) result_.deadline = now_;
    return std::move(result_);
  }

 private:
  void settle_heirs() {
    for (Entry* heir : std::vector(resources_.heirs())) {
      if (auto placement = inheritance_of(*heir)) {
        start(*heir, std::move(*placement));
      } else if (!resources_.has_victims()) {
        resources_.return_to_line(*heir);  // An adopted job took its place.
      }
    }
  }

  std::optional<Placement> inheritance_of(const Entry& heir) const {
    if (!heir.total.fits_in(beyond(heir.queue->ceiling, heir.queue->usage.used))) return {};
    if (heir.victims_left <= 0 && fits_in(heir.placement, resources_.free())) return heir.placement;
    Room room = resources_.available(&heir);
    for (const Entry* other : resources_.heirs()) {
      if (other != &heir) take_from(room, other->placement);
    }
    return place(heir.claim.parts, room);
  }

  void take_stock() {
    available_ = resources_.available();
    available_total_ = total_of(available_);
  }

  void refill(Cursor& cursor) const {
    cursor.next.clear();
    for (const auto& [name, owner] : cursor.queue->owners) add_next(cursor, owner);
  }

  void add_next(Cursor& cursor, const Owner& owner) const {
    Entry* next = nullptr;
    Standing best;
    for (Entry* entry : owner.line.fronts()) {
      if (entry->passed_over) continue;
      const Standing standing = standing_of(resources_, *entry, now_);
      if (next == nullptr || standing < best) {
        next = entry;
        best = standing;
      }
      if (!standing.yields) break;
    }
    if (next != nullptr) cursor.next.emplace(owner_order_of(resources_, *next, now_), next);
  }

  Cursor* foremost() {
    Cursor* best = nullptr;
    Precedence best_precedence;
    for (Cursor& cursor : cursors_) {
      if (cursor.next.empty()) continue;
      const Precedence precedence = precedence_of(resources_, cursor.first(), now_);
      if (best != nullptr) {
        Precedence rival = precedence;
        if (!share_priorities(best->first(), cursor.first()))
          rival.turn.minus_priority = best_precedence.turn.minus_priority;
        if (best_precedence <= rival) continue;
      }
      best = &cursor;
      best_precedence = precedence;
    }
    return best;
  }

  // False if the job has to stay in the line.
  bool admit(Entry& entry, Cursor& cursor) {
    const bool under_ceiling = entry.total.fits_in(beyond(entry.queue->headroom(), cursor.kept));
    if (under_ceiling && entry.total.fits_in(available_total_)) {
      if (auto placement = place(entry.claim.parts, available_)) {
        if (head_ != nullptr) placement = backfill(entry);
        if (placement) start(entry, std::move(*placement));
        if (!placement) cursor.blocked.insert(entry.owner);
        return placement.has_value();
      }
    }
    if (!cursor.is_blocked(entry) && cursor.kept == Amount{} && preempt_for(entry)) return true;
    if (under_ceiling) {
      cursor.blocked.insert(entry.owner);
      if (head_ == nullptr) head_ = &entry;
    } else if (entry.waited(now_) >= kPatience && cursor.kept == Amount{}) {
      cursor.kept = entry.total;
    }
    return false;
  }

  std::optional<Placement> backfill(const Entry& entry) {
    if (!reservation_) reservation_.emplace(resources_, *head_, now_);
    auto placement = reservation_->backfill(entry, available_, now_);
    head_->has_reserved |= !placement;
    return placement;
  }

  bool preempt_for(Entry& entry) {
    if (resources_.policy() == Policy::kFifo) return false;
    auto eviction = plan_eviction(resources_, entry);
    // What others' victims leave over goes to the head of the line.
    if (eviction && eviction->victims.empty() && head_ != nullptr) return false;
    if (eviction && robs_head(entry, *eviction)) return false;
    if (!eviction && head_ == nullptr && entry.total.fits_in(entry.queue->headroom()))
      eviction = slice_for(entry);
    if (!eviction) {
      preemption_failed_ |= std::ranges::any_of(started_, [&](const Entry* started) {
        return is_guaranteed(entry) || started->claim.priority < entry.claim.priority;
      });
      return false;
    }
    resources_.promise(entry, std::move(eviction->placement));
    for (auto& [victim, reason] : eviction->victims) {
      resources_.evict(*victim, entry);
      result_.decisions.emplace_back(
          PreemptJob{victim->claim.ticket, entry.claim.ticket, std::move(reason)});
    }
    reservation_.reset();
    take_stock();
    return true;
  }

  // A job may take the place of its owner's others, but its priority is no claim on the free room
  // that another owner's job waits for.
  bool robs_head(const Entry& entry, const Eviction& eviction) const {
    if (head_ == nullptr || is_guaranteed(entry) || share_priorities(entry, *head_)) return false;
    Amount freed;
    for (const Victim& victim : eviction.victims) freed += victim.entry->total;
    const Amount lacking = beyond(head_->total, available_total_);
    return least(beyond(entry.total, freed), lacking == Amount{} ? head_->total : lacking) !=
           Amount{};
  }

  std::optional<Eviction> slice_for(const Entry& entry) {
    if (standing_of(resources_, entry, now_).yields || !has_backlog()) return std::nullopt;
    if (entry.waited(now_) < kPatience) {
      wake_at(now_ + kPatience - entry.waited(now_));
      return std::nullopt;
    }
    for (const Entry* running : resources_.running())
      wake_at(end_of_slice(*running).value_or(now_));
    return plan_slicing(resources_, entry, now_);
  }

  // Jobs that a ceiling or a sweep holds are no part of it.
  bool has_backlog() const {
    size_t count = 0;
    for (const Cursor& cursor : cursors_) {
      const Amount headroom = cursor.queue->headroom();
      for (const Entry* entry : cursor.queue->fronts()) {
        if (entry->total.fits_in(headroom)) count += Line::length_of_lane(entry->spot);
      }
    }
    return count >= kBacklog;
  }

  void start(Entry& entry, Placement placement) {
    result_.decisions.emplace_back(StartJob{entry.claim.ticket, nodes_of(placement)});
    resources_.start(entry, std::move(placement), now_);
    entry.just_started = true;
    started_.push_back(&entry);
    update_leads(resources_, entry);
    reservation_.reset();
    take_stock();
  }

  void wake_at(Instant when) {
    if (when > now_) result_.deadline = std::min(when, result_.deadline.value_or(when));
  }

  ResourceTable& resources_;
  Instant now_;
  RoundResult result_;
  std::vector<Cursor> cursors_;
  Room available_;
  Amount available_total_;
  Entry* head_ = nullptr;  // The first job that lacks resources.
  std::optional<Reservation> reservation_;
  std::vector<Entry*> started_;
  std::vector<Entry*> passed_over_;
  bool preemption_failed_ = false;
};

}  // namespace

RoundResult decide_round(ResourceTable& resources, Instant now) {
  return Round(resources, now).run();
}

}  // namespace covey::scheduling
