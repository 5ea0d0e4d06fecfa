#pragma once

// Everything under $COVEY_HOME. docs/architecture.md has the layout. Failures throw Error.

#include <functional>
#include <optional>
#include <string>

#include "store/index.h"
#include "store/journal.h"
#include "store/ledger.h"
#include "store/report.h"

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

  // The id for an id, `last`, a name (its newest run) or a unique prefix of an id.
  std::string resolve(const std::string& reference, const Namesakes& among = {});
  std::optional<std::string> try_resolve(const std::string& reference, const Namesakes& among = {});

  JobView load(const std::string& id);

  // The job in Covey's own format, without secrets.
  Json spec_of(const std::string& id);

  // The keys of a submission that go with that spec to run it again. None of them is secret.
  Json origin_of(const JobRecord& record);

  // Newest first, until `visit` returns false. A job that cannot be read goes to `complain`.
  void list(const JobQuery& query, const Visitor& visit, const Complaint& complain);

  // For a job that has ended. Leaves its output alone.
  void remove(const std::string& id);

  // Removes the output that Covey made for a job that is gone, if it is empty or `even_with_files`,
  // and no other job uses it. Returns a remark if files were kept.
  std::string remove_output(const std::string& id, bool even_with_files);

  // For a store that is kept long: another command may make the index anew meanwhile.
  void close_index() { index_.reset(); }

  // Null if no server has ever run here.
  Ledger* ledger();

 private:
  Index& index();
  std::vector<IndexRow> scan() const;
  bool has(const std::string& id);
  std::optional<std::string> newest(const std::optional<std::string>& name, const Namesakes& among);
  JobView load_run(const std::string& id) const;
  JobView view_of(LedgerJob job) const;
  // Null if it is gone or cannot be read.
  Json summary_of_run(IndexRow row, const Complaint& complain);
  std::optional<std::string> user_of_output(const std::string& output);

  std::string home_;
  bool exists_ = false;
  std::optional<Index> index_;
  std::optional<Ledger> ledger_;
};

}  // namespace covey
