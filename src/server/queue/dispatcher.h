#pragma once

// The server's one source of truth: it joins the job table and the scheduler, under one lock. It
// starts no process; a Launcher carries out the work that it hands out.
//
// A job never starts twice, because its grant is on the disk before its supervisor exists, and is
// given up only with what that supervisor's journal says. Whatever a method acknowledges by
// returning is on the disk. Failures throw Error, and change nothing.

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/workflow/workflow.h"
#include "runtime/protocol/control_messages.h"
#include "runtime/store/store.h"
#include "server/queue/bursts.h"
#include "server/queue/event_log.h"
#include "server/queue/intake.h"
#include "server/queue/queue.h"
#include "server/queue/settings.h"

namespace covey {

struct Receipt {
  std::string id;  // Of its first job, or of the workflow that makes its jobs.
  bool is_repeat = false;
};

struct Halt {
  std::string id;
  WorkflowCancelled how;
};

enum class Durability : bool { kWithNextSync, kAtOnce };

struct Assignment {
  JobRow job;
  std::string spec;
  std::string context;
  int64_t gpus = 0;  // Of this machine.
};

// What is known of a job whose supervisor has gone.
struct Ending {
  Ticket ticket = 0;
  std::optional<State> state;  // From the supervisor or its journal. Absent if it left neither.
  bool was_reported = false;
  bool was_adopted = false;
  std::string problem;  // Why the supervisor could not be started.
};

struct Round {
  std::vector<Assignment> starts;
  std::vector<std::pair<Ticket, Event>> orders;  // For supervisors that are running.
  std::optional<Instant> deadline;
};

struct QueueReport {
  Queue queue;
  QueueUsage usage;
};

struct ServerCounts {
  int64_t submitted = 0;
  int64_t started = 0;
  int64_t preempted = 0;
  std::map<Phase, int64_t> ended;
  double wait_seconds = 0;  // Of first starts.
  int64_t rounds = 0;
  double round_seconds = 0;
};

class Dispatcher {
 public:
  // Takes up the queue where an earlier server left it. `wake` asks for another round.
  Dispatcher(std::string home, const ServerSettings& settings, EventLog& events,
             std::function<void()> wake);

  // For any thread.
  std::optional<Receipt> find_receipt(const std::string& owner, const std::string& key,
                                      const std::string& digest);
  Receipt submit(Submission submission);
  // Throws what submit() would about queues and room.
  void try_out(const Submission& submission);
  // kRun resumes. Asking for what is already so is no error.
  void request(const std::string& id, Intent intent, const std::string& reason);
  bool is_granted(const std::string& id);
  // Null unless the job is waiting.
  Json explain(const std::string& id);

  std::vector<QueueReport> queues();
  QueueTargets queue_targets();
  void set_queue(const std::string& name, const Field& fields, bool is_new);
  void delete_queue(const std::string& name);
  ServerCounts counts();

  // For workflows; holding.cc. Only halt() and Durability::kAtOnce wait for the disk.
  using Observer = std::function<void(const JobRecord& job, bool has_ended)>;
  // It is called under the lock.
  void tell_changes_to(Observer observer);
  void write(const std::function<void(Database&)>& work,
             Durability durability = Durability::kWithNextSync);
  std::string unused_id();
  int room_for(const Applicant& applicant);
  // These two do nothing for a job that is not held. `again` is the job as it has been read anew.
  void release(const std::string& id, std::optional<Applicant> again, std::vector<EarlierJob> after,
               std::vector<EarlierJob> inputs);
  void refuse_held(const std::string& id, const std::string& reason);
  void halt(const std::vector<Halt>& halts);

  // For the launcher.
  std::vector<JobRow> granted_jobs();
  Instant end_of_burst() const { return bursts_.end(); }
  Round next_round();
  // For a job whose supervisor or deputy has died. What was asked of it is said again.
  Assignment reassign(Ticket ticket);
  void note_phase(Ticket ticket, const PhaseChanged& change);
  // False if the disk refused; the launcher then tries again.
  bool settle(const Ending& ending);

  // Takes the lock for good, so that the process can exit between two changes.
  void freeze() { mutex_.lock(); }

 private:
  // Of an elastic job on this machine.
  struct ElasticShare {
    Amount each;
    int least = 0;
    int wanted = 0;
    std::optional<int> allowed;  // The room that its supervisor was last told of.
    std::vector<Ticket> loans;
    int recalled = 0;  // The last so many loans.
    Instant changed;

    int held() const { return least + static_cast<int>(loans.size()); }
  };
  struct Granted {
    JobRow job;
    Intent told = Intent::kRun;
    std::optional<ElasticShare> share;
  };

  // loans.cc.
  std::optional<ElasticShare> share_of(const JobRow& job);
  Claim loan_for(const JobRow& job, const ElasticShare& share);
  bool borrow(Granted& granted);
  void repay(Granted& granted, int size);
  void adopt_loans(Granted& granted);
  void recall(const PreemptJob& decision, Round& round);
  void allow(Granted& granted, int size, const std::string& reason, Round& round);
  void review_loans(Round& round);
  void note_size(Granted& granted, const PhaseChanged& change);

  void recover();
  void suspend_if_preempted(JobRow job);
  Amount capacity_on(const std::string& target) const;
  Scheduler& scheduler_for(const std::string& target);
  Assignment assignment_for(JobRow job);
  Queue& queue_named(const std::string& name);
  Demand stored_demand(Ticket ticket, const std::string& text);
  Claim claim_of(const Demand& demand, Ticket ticket, const std::string& queue,
                 const std::string& owner, const State& state);
  void enqueue(const JobRow& job);
  void check_admissible(const Applicant& applicant, bool is_accepted);
  std::string find_unused_id();
  void place_output(JobRecord& record) const;
  std::optional<Receipt> receipt_for(const std::string& owner, const std::string& key,
                                     const std::string& digest);
  void write_submission(Submission& submission, Ticket first);
  void change_granted(Granted& granted, Intent intent, const std::string& reason,
                      Cause cause = Cause::kCancelled);
  void change_parked(JobRow job, Intent intent, const std::string& reason);
  void grant(const std::vector<Ticket>& tickets, Round& round);
  void preempt(const PreemptJob& decision);
  Strings take_gpus(int64_t count);
  void release_gpus(const Grant& grant);
  void save(const JobRow& job);
  void publish(const JobRecord& record, std::string_view state, int attempt);

  std::string home_;
  Store paths_;  // Only for the names of files.
  const ServerSettings& settings_;
  EventLog& events_;
  std::function<void()> wake_;
  std::string boot_;
  Bursts bursts_;

  std::mutex mutex_;
  JobTable job_table_;
  Observer observer_;
  std::map<std::string, Scheduler> schedulers_;  // Each has every queue.
  std::map<std::string, Queue> queues_;
  std::map<Ticket, Granted> granted_;
  std::map<std::string, int> gpu_users_;
  Ticket last_ticket_ = 0;
  Ticket last_loan_ = 0;  // They count down.
  bool disk_is_full_ = false;
  bool has_unsynced_ends_ = false;
  ServerCounts counts_;
};

}  // namespace covey
