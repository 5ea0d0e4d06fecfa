#include "runtime/store/commits.h"

#include <set>

#include "system/os/file.h"

namespace covey {

std::string commits_folder(const std::string& home, const JobRecord& record) {
  const bool has_one = record.same_code && !record.same_code->commits.empty();
  return has_one ? home + "/commits/" + record.same_code->commits : "";
}

void remove_unused_commits(Store& store) {
  // Listed first, since a folder is made only for a job that is already stored.
  const Strings names = list_directory(store.home() + "/commits");
  if (names.empty()) return;
  std::set<std::string> unused(names.begin(), names.end());
  for (const Strings& row : store.job_table()->database().run(
           "SELECT DISTINCT ifnull(record ->> '$.same_code.commits', '') FROM jobs"))
    unused.erase(row.at(0));
  for (const std::string& name : unused) try_remove_tree(store.home() + "/commits/" + name);
}

}  // namespace covey
