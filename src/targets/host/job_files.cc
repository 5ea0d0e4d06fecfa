#include "targets/host/job_files.h"

#include <list>
#include <set>

#include "base/format.h"
#include "runtime/link/file_exchange.h"
#include "runtime/results/file_times.h"
#include "runtime/results/parent_files.h"
#include "runtime/results/staging.h"
#include "runtime/results/transfer.h"
#include "runtime/store/inheritance.h"
#include "runtime/store/workdir.h"
#include "runtime/supervisor/supervision.h"
#include "system/os/file.h"

namespace covey {
namespace {

enum class Owner : bool { kCovey, kUser };

void copy_results(const std::vector<EarlierJob>& earlier, const JobDir& dir,
                  const std::string& destination, Owner owner) {
  if (earlier.empty() && !exists(dir.inputs())) return;

  // Nothing is moved into place until all is known to fit.
  std::list<Staging> stagings;
  const auto stage = [&](const std::string& job, const FileList& files,
                         const std::string& directory) {
    if (files.entries.empty() && !files.has_files()) return;
    const Staging& staging = stagings.emplace_back(directory);
    if (const Strings remarks = copy_files(files, staging.path()); !remarks.empty())
      throw Error(format("cannot start with the files of job {}: {}", job, remarks.front()));
    const Strings conflicts = owner == Owner::kUser ? staging.find_conflicts() : Strings();
    if (conflicts.empty()) return;
    throw Error(
        format("job {} left {}, and {} has other content there; move yours away, or give --output "
               "the path of that job's output to start without its files",
               job, some_of(conflicts), directory));
  };
  for (size_t index = 0; FileList & results : inherit_results(dir, earlier)) {
    const std::string& job = earlier[index++].id;
    if (owner == Owner::kUser) {
      stage(job, results.part(kParentFolder), parent_of(absolute_path(destination)));
      std::erase_if(results.entries,
                    [](const FileEntry& entry) { return lies_within(entry.path, kParentFolder); });
    }
    stage(job, results, destination);
  }
  stage("an earlier step", list_files(dir.inputs()), destination);
  FileTimes times;
  for (const Staging& staging : stagings) staging.commit(times);
  if (owner == Owner::kCovey) backdate_code(dir, times);
  times.put_in_order();
  try_remove_tree(dir.inputs());
  if (owner == Owner::kCovey) link_parent_files(destination);
}

}  // namespace

void start_with_results_of(const std::vector<EarlierJob>& earlier, const Job& job,
                           const JobDir& dir) {
  const std::string workdir = job.absolute(job.workdir);
  const std::string root = workdir_root(dir);
  if (job.code || lies_within(workdir, absolute_path(root)) || lies_within(workdir, root)) {
    copy_results_into_workdir(earlier, dir);
  } else {
    copy_results(earlier, dir, workdir, Owner::kUser);
  }
}

void copy_results_into_workdir(const std::vector<EarlierJob>& earlier, const JobDir& dir) {
  copy_results(earlier, dir, workdir_root(dir), Owner::kCovey);
}

Inventory code_without_results(const JobDir& dir, const std::string& root) {
  Inventory inventory = list_everything(root);
  std::set<std::string> results;
  for (const FileEntry& entry : results_of(dir).entries) {
    if (!entry.is_directory()) results.insert(dir.code() + "/" + entry.path);
  }
  std::erase_if(inventory.entries, [&](const Inventory::Entry& entry) {
    return results.contains(inventory.root + "/" + entry.path);
  });
  return inventory;
}

Troubles release_saves(const FileExchange& files, const State& state) {
  if (state.phase != Phase::kSucceeded) files.end_attempt();
  try {
    Troubles troubles;
    for (const std::string& remark : files.release()) troubles.push_back({remark});
    return troubles;
  } catch (const Error& error) {
    return {{format("some of its last files are in {}: {}", kSetAsideFolder, error.what()), true}};
  }
}

Troubles keep_results(const JobDir& dir, const std::string& output, const State& state) {
  if (!is_final(state.phase)) return {};
  try {
    prune_workdir(dir);
    share_inherited_files(dir);
    sync_files(workdir_root(dir));
    if (output.starts_with('/')) sync_files(output);
    return {};
  } catch (const Error& error) {
    return {{format("its files may not be whole: {}", error.what()), true}};
  }
}

}  // namespace covey
