#pragma once

// The jobs that a server has accepted, in `server.db`. Unlike the index, it is no cache: a job that
// waits exists nowhere else. While a job has a supervisor, its journal says how it is doing;
// before and after, its row does. Failures throw Error.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/lifecycle/state.h"
#include "runtime/store/database.h"
#include "runtime/store/job_query.h"
#include "runtime/store/record.h"

namespace covey {

// What the server is doing to a job that has a supervisor.
enum class Intent : uint8_t { kRun, kPreempt, kSuspend, kCancel, kKill };
constexpr auto names_of(Intent) {
  return enum_names("run", "preempt", "suspend", "cancel", "kill");
}

// Written before a supervisor starts, so that a later server knows to look for it.
struct Grant {
  Instant since;
  std::string boot;  // Which start of the machine.
  Strings gpus;
  Intent intent = Intent::kRun;
  std::string reason;               // For the intent.
  int size = 0;                     // Of its elastic role, for which it holds resources.
  Cause cause = Cause::kCancelled;  // For a cancellation.
};

// What becomes of a job that was running on this machine when it stopped.
inline Event event_after_reboot(const Charter& charter) {
  if (!charter.resumable) return SupervisorLost{};
  return GangLost{{"the machine was restarted", true, Cause::kNodeLost}};
}

struct JobRow {
  int64_t ticket = 0;  // The microsecond of its creation, which no other job shares.
  JobRecord record;
  State state;
  std::optional<Grant> grant;

  bool is_in_queue() const {
    return !grant && state.phase == Phase::kQueued && record.awaits.empty();
  }
};

// What is kept of a job beside its record, as JSON.
struct JobDocuments {
  std::string claim;
  std::string spec;
  std::string secret_spec;  // If `spec` had to leave something out. Erased when the job ends.
  std::string source;       // What a Submarine client sent.
};

class JobTable {
 public:
  // Creates it if the store never had one. Any call may throw DamagedDatabase.
  explicit JobTable(const std::string& home);
  static void create_tables(Database& database);
  // For damage within the rows, which SQLite does not see.
  void verify_rows();

  std::optional<JobRow> find(const std::string& id);
  JobRow at(int64_t ticket);
  bool has(const std::string& id);
  JobDocuments documents(int64_t ticket);

  // Newest first. It may have too many: a label and a parameter pass for each other, and jobs with
  // a grant match every state.
  std::vector<JobRow> page(const JobQuery& query, int size);
  Strings ids_starting_with(const std::string& prefix, int most);
  // The longest waiting first.
  std::vector<JobRow> waiting_in(const std::string& queue, int most);
  Strings ids_in_group(const std::string& group);
  std::vector<JobRow> rows_in_group(const std::string& group);
  bool has_open_job_in(const std::string& group);
  std::map<Phase, int64_t> count_group(const std::string& group);
  // Of the jobs that belong to no workflow.
  std::optional<JobRow> newest_alone(const std::optional<std::string>& name,
                                     const std::optional<std::string>& owner);
  // A job whose output is this directory or lies in it.
  std::optional<std::string> user_of_output(const std::string& output);
  // Those that were told to use it, and that had not ended at `time`.
  std::vector<JobRow> users_of_output_since(const std::string& output, Instant time);
  // One that has not ended, and starts with the results of job `id`.
  std::optional<std::string> open_job_starting_with(const std::string& id);
  // Its name. Empty if the job has none.
  std::string snapshot_of(const std::string& id);
  // But for those that a pipeline or a search still needs.
  Strings ended_before(Instant time, int most);

  // `context` is what the jobs of one submission share. It holds secrets, so all but its `origin`
  // is erased when the last of them ends.
  void add_submission(int64_t first_ticket, size_t jobs, const std::string& context,
                      const std::string& snapshot);
  void add(const JobRow& job, const JobDocuments& documents, int64_t first_ticket,
           bool has_own_output);
  // For a job that was held.
  void replace(const JobRow& job, const JobDocuments& documents, bool has_own_output);
  std::string context_of(int64_t ticket);
  // Forgets the submissions whose jobs have all been removed.
  void prune_submissions();
  void update(const JobRow& job);
  // update() as a transaction. An outcome that no journal has is synced before anybody can read it.
  void save(const JobRow& job, bool is_only_record);
  void remove(const std::string& id);

  // For the server's other tables, and its transactions.
  Database& database() { return database_; }

 private:
  std::vector<JobRow> select(const std::string& condition, const Strings& arguments);

  Database database_;
};

}  // namespace covey
