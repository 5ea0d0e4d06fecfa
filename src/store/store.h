#pragma once

// Everything under $COVEY_HOME. docs/architecture.md has the layout. Failures throw Error.

#include <functional>
#include <optional>
#include <string>

#include "store/index.h"
#include "store/journal.h"
#include "store/report.h"

namespace covey {

// Raised when an older release could not read what this one writes, with a migration and a fixture.
inline constexpr int kStoreFormat = 1;

// $COVEY_HOME, or `covey` in the XDG state directory.
std::string default_home();

std::string new_job_id();

class Store {
 public:
  // Creates nothing yet. Refuses a store of a newer format.
  explicit Store(std::string home);

  JobDir dir_of(const std::string& id) const { return {home_ + "/jobs/" + id}; }
  std::string default_output(const std::string& id) const { return home_ + "/outputs/" + id; }

  // Makes the job's directory and its output. The job counts as supervised while the journal is
  // held.
  Journal create(const JobRecord& record, const Json& spec);

  // The id for an id, `last`, a name (its newest run) or a unique prefix of an id.
  std::string resolve(const std::string& reference);
  std::optional<std::string> try_resolve(const std::string& reference);

  JobView load(const std::string& id) const;

  // Newest first, until `visit` returns false. A job that cannot be read goes to `complain`.
  void list(const std::function<bool(const Json& summary)>& visit,
            const std::function<void(const std::string&)>& complain);

  // Leaves the job's output alone.
  void remove(const std::string& id);

 private:
  Index& index();
  std::vector<IndexRow> scan() const;

  std::string home_;
  bool exists_ = false;
  std::optional<Index> index_;
};

}  // namespace covey
