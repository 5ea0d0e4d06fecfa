#pragma once

// Everything under $COVEY_HOME. docs/architecture.md has the layout. Failures throw Error.

#include <functional>
#include <optional>
#include <string>

#include "runtime/journal/journal.h"
#include "runtime/store/index.h"
#include "runtime/store/job_table.h"
#include "runtime/store/report.h"
#include "runtime/store/workflow_table.h"

namespace covey {

// Raised when an older release could not read what this one writes, with a migration and a fixture.
inline constexpr int kStoreFormat = 1;

// $COVEY_HOME, or `covey` in the XDG state directory.
std::string default_home();

std::string new_job_id();

// Unless it is on a cluster, like `claim:NAME`.
void make_output(const std::string& output, unsigned mode = 0777);

class NoSuchJob : public Error {
 public:
  using Error::Error;
};

class AmbiguousJob : public NoSuchJob {
 public:
  using NoSuchJob::NoSuchJob;
};

// What a group has in common with one of its jobs.
WorkflowRecord workflow_record_for(const JobRecord& job);

// Whose jobs a name or `last` may mean.
struct Namesakes {
  std::optional<std::string> owner;  // Absent: anybody's.
  bool with_runs = true;             // Also those of `covey run`, which have no owner.
};

// The jobs of `covey run` and those of a server, as one list. For one thread at a time.
class Store {
 public:
  using Visitor = std::function<bool(const Json& summary, const JobCursor& place)>;
  using Complaint = std::function<void(const std::string&)>;

  // Creates nothing yet. Refuses a store of a newer format.
  explicit Store(std::string home);

  const std::string& home() const { return home_; }
  JobDir dir_of(const std::string& id) const { return {home_ + "/jobs/" + id}; }
  std::string default_output(const std::string& id) const { return home_ + "/outputs/" + id; }

  void create_home();

  // Makes the directory and the output of a job of `covey run`. The job counts as supervised while
  // the journal is held.
  Journal create(const JobRecord& record, const Json& spec);

  // The id for an id, `last`, a name (its newest run) or a unique prefix of an id. It may be that
  // of a group: a pipeline or a sweep.
  std::string resolve(const std::string& reference, const Namesakes& among = {});
  std::optional<std::string> try_resolve(const std::string& reference, const Namesakes& among = {});

  JobView load(const std::string& id);

  std::optional<WorkflowRecord> find_group(const std::string& id);
  WorkflowRecord load_group(const std::string& id);
  // Its JSON for `status`. A sweep's trials are ranked `by` that, or else by its own goal.
  Json group_json(const std::string& id, const std::optional<Goal>& by);
  // Oldest first, with the trials of a pipeline's sweeps, and without steps that another pipeline
  // has.
  Strings jobs_in_group(const std::string& id);
  // Once it has ended and its jobs are gone.
  void remove_group(const std::string& id);

  // The job in Covey's own format, without secrets.
  Json spec_of(const std::string& id);

  // The keys of a submission that go with that spec to run it again. None of them is secret.
  Json origin_of(const JobRecord& record);

  // Newest first, until `visit` returns false. A job that cannot be read goes to `complain`.
  void list(const JobQuery& query, const Visitor& visit, const Complaint& complain);

  // For a job that has ended. Leaves its output alone, and sets its other results aside.
  void remove(const std::string& id);

  // For a job that is gone: removes the output that Covey made and the results that it set aside,
  // each if it is empty or `even_with_files`, and no other job needs it. Returns remarks on the
  // rest.
  std::string remove_output(const std::string& id, bool even_with_files);

  // For a store that is kept long: another command may make the index anew meanwhile.
  void close_index() { index_.reset(); }

  // Null if no server has ever run here.
  JobTable* job_table();

  // For a server, whose clients would see no warning: lists and look-ups then fail on a damaged
  // job table, and do not go on with the jobs of `covey run`.
  void insist_on_job_table() { insists_on_job_table_ = true; }
  // Without asking the job table, so that such a job does not depend on it.
  bool is_run(const std::string& id) const;

 private:
  // Does nothing if there is no job table, and only warns if it is damaged.
  void consult_job_table(const std::function<void(JobTable&)>& ask);
  Index& index();
  std::vector<IndexRow> scan() const;
  bool has(const std::string& id);
  std::optional<std::string> newest(const std::optional<std::string>& name, const Namesakes& among);
  JobView load_as_stored(const std::string& id);
  std::optional<JobView> try_view_of_member(const std::string& id);
  void refuse_to_remove_from_open_group(const std::string& id, const std::string& group_id);
  void refuse_to_move_an_output(const std::string& id);
  void mark_workdir_if_unmarked(const std::string& id);
  JobView load_run(const std::string& id) const;
  JobView view_of(JobRow job) const;
  // Null if it is gone or cannot be read.
  Json summary_of_run(IndexRow row, const Complaint& complain);
  // A job whose output is this directory or lies in it.
  std::optional<std::string> user_of_output(const std::string& output);

  std::string home_;
  bool exists_ = false;
  bool insists_on_job_table_ = false;
  std::optional<Index> index_;
  std::optional<JobTable> job_table_;
};

}  // namespace covey
