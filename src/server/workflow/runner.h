#pragma once

// Drives the workflows of core/workflow: it journals their events, and has the dispatcher carry out
// their effects.
//
// Nothing is made twice, because a job is stored in one transaction with the event that confirms
// it. Nothing is lost, because all that is kept in memory here can be had again from the job table:
// after a start, and after any failure to write, it looks at each member that has not ended.

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>

#include "job/metrics/goal_progress.h"
#include "runtime/store/store.h"
#include "server/queue/dispatcher.h"
#include "server/workflow/layout.h"
#include "server/workflow/sampler.h"

namespace covey {

inline constexpr const char* kScheduleLabel = "covey.dev/schedule";
inline constexpr const char* kScheduledForLabel = "covey.dev/scheduled-for";

class WorkflowRunner {
 public:
  WorkflowRunner(const std::string& home, Dispatcher& dispatcher, const Snapshots& snapshots,
                 EventLog& events);

  // The body of its thread.
  [[noreturn]] void run();

  // For any thread. What they acknowledge by returning is on the disk, and failures throw Error.
  Receipt submit(Submission submission, LayoutTerms terms);
  // Does nothing if it has ended.
  void cancel(const std::string& id, const WorkflowCancelled& how);
  Json schedules();
  // These return the schedule. Deleting one leaves its runs alone.
  Json schedule(const std::string& id);
  Json pause_schedule(const std::string& id, bool is_paused);
  Json delete_schedule(const std::string& id);

 private:
  struct Open {
    WorkflowRecord record;
    WorkflowPlan plan;
    Workflow workflow;
    std::unordered_map<std::string, MemberKey> step_keys;
    std::optional<Recipe> recipe;  // Of a root, once it has been needed.
    std::optional<LatePart> part;  // Of a search, likewise.
    std::unique_ptr<Sampler> sampler;
    std::set<MemberKey> unsampled;
    std::map<std::string, std::optional<EarlierJob>> in_place;  // Of what it waits for, likewise.
  };
  using Listener = std::pair<std::string, MemberKey>;
  struct Trial {
    GoalProgress progress;
    uint64_t offset = 0;
  };
  // What a job takes from the steps before it.
  struct Inputs {
    std::vector<EarlierJob> after;
    std::vector<EarlierJob> copied;
    Params known;
  };

  // runner.cc
  void note_change(const JobRecord& job, bool has_ended);
  void load(WorkflowRecord record);
  void reload();
  void watch(const Open& open, MemberKey key);
  void record(Open& open, const WorkflowEvent& event);
  void queue_effects(const Open& open, const std::vector<WorkflowEffect>& effects);
  void finish(Open& open);
  bool take_one_step();
  void look_at(const std::string& id);
  std::optional<MemberEnded> end_of(const std::string& id);
  void stop_members();
  Instant attend_to_time();
  Instant read_metrics();
  const Trial& read_trial(Open& search, MemberKey key, const JobRecord& job);
  Open& schedule_named(const std::string& id);
  static Json schedule_json(const Open& open);

  // members.cc
  Receipt admit(Submission submission, LayoutTerms terms);
  void submit_member(Open& open, MemberKey key);
  void release(Open& open, MemberKey key);
  void make_trial(Open& search, MemberKey key);
  std::optional<Params> ask_optuna(Open& search, MemberKey key);
  void make_run(Open& schedule, MemberKey key);
  const Recipe& recipe_of(const Open& open);
  Submission read_again(const Open& open, const LatePart& part, const Params& point,
                        const Inputs& inputs);
  std::optional<EarlierJob> awaited_in_place(const Open& pipeline, const std::string& id);
  Inputs inputs_of(const Open& open, MemberKey key, const LatePart& part,
                   const std::string& target);

  Dispatcher& dispatcher_;
  const Snapshots& snapshots_;
  EventLog& events_;

  std::mutex mutex_;  // Taken before the dispatcher's.
  Store store_;
  WorkflowTable table_;  // Only for reading.
  std::map<std::string, Open> open_;
  std::unordered_multimap<std::string, Listener>
      listeners_;               // By the id of a member that has not ended.
  std::set<std::string> runs_;  // Those among them that are of `covey run`.
  std::unordered_map<std::string, Trial> trials_;
  std::deque<Listener> to_submit_;
  std::vector<Halt> to_stop_;
  std::deque<std::string> to_look_at_;
  std::deque<std::string> to_open_;
  std::deque<std::string> to_finish_;
  bool is_stale_ = true;

  std::mutex inbox_mutex_;  // Taken last.
  std::condition_variable inbox_filled_;
  Strings inbox_;
  bool is_woken_ = false;
  std::atomic<int> callers_waiting_ = 0;
};

}  // namespace covey
