// How a Store removes a job without losing what the job wrote.

#include <fcntl.h>

#include "base/format.h"
#include "base/json.h"
#include "runtime/store/revival.h"
#include "runtime/store/store.h"
#include "runtime/store/workdir.h"
#include "system/os/file.h"

namespace covey {

// Format 1 has jobs without a mark, and so is one that ended while its code was arriving.
void Store::mark_workdir_if_unmarked(const std::string& id) {
  const JobDir dir = dir_of(id);
  if (is_workdir_marked(dir) || list_directory(dir.code()).empty()) return;
  try {
    const std::string snapshot =
        is_run(id) || job_table() == nullptr ? "" : job_table()->snapshot_of(id);
    const Fd archive =
        snapshot.empty() ? Fd() : try_open(home_ + "/snapshots/" + snapshot, O_RDONLY);
    mark_workdir_afterwards(dir, archive.get(), !archive && spec_of(id).contains("code"));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): all files then count.
  }
}

void Store::refuse_to_move_an_output(const std::string& id) {
  const std::string root = workdir_root(dir_of(id));
  if (list_directory(root).empty()) return;
  std::optional<std::string> user;
  try {
    user = user_of_output(root);
  } catch (const DamagedDatabase&) {  // NOLINT(bugprone-empty-catch): the files are then kept.
  }
  if (user && user != id) {
    throw Error(format("the output of job {} lies in the working directory of {}; remove {} first",
                       *user, id, *user));
  }
}

void Store::remove(const std::string& id) {
  const auto job = !is_run(id) && job_table() != nullptr ? job_table()->find(id) : std::nullopt;
  if (job && (job->grant || !is_final(job->state.phase)))
    throw Error(format("job {} has not ended", id));
  if (job) refuse_to_remove_from_open_group(id, job->record.group);
  refuse_to_move_an_output(id);
  forget_order(dir_of(id));
  mark_workdir_if_unmarked(id);
  set_results_aside(dir_of(id), kept_workdir(home_, id));
  if (job) {
    remove_tree(dir_of(id).path);
    job_table()->remove(id);
    return;
  }
  // The record first: without it the job is gone, however far the rest gets.
  remove_tree(dir_of(id).record());
  index().remove(id);
  remove_tree(dir_of(id).path);
}

std::string Store::remove_output(const std::string& id, bool even_with_files) {
  const std::string results = kept_workdir(home_, id);
  // Empty if nothing does.
  const auto what_needs = [&](const std::string& path) -> std::string {
    try {
      std::optional<std::string> user = user_of_output(path);
      // A job of `covey run` takes its copy as it starts.
      if (!user && !list_directory(path).empty() && job_table() != nullptr)
        user = job_table()->open_job_starting_with(id);
      return user ? format(", which job {} uses", *user) : "";
    } catch (const DamagedDatabase& damage) {
      return format(", which a submitted job may use: {}", damage.what());
    }
  };
  Strings remarks;
  for (const std::string& path : {default_output(id), results}) {
    if (!exists(path)) continue;
    const bool is_empty = path != results && list_directory(path).empty();
    const bool may_go = is_empty || even_with_files;
    const std::string need = may_go ? what_needs(path) : "";
    if (may_go && need.empty()) {
      (path == results ? remove_kept_workdir : remove_tree)(path);
    } else if (!is_empty) {
      remarks.push_back(format("kept the {} of {} in {}{}", path == results ? "results" : "output",
                               id, path == results ? absolute_path(path) : path, need));
    }
  }
  return join(remarks, "; ");
}

}  // namespace covey
