#pragma once

// What stands for the results of a job that has worked in its user's own directory. Covey keeps no
// list of those, so this goes by the files' times.
//
// The first later job with some snapshot copies them into the earlier job's folder in the store, so
// that other trials and reruns get the same. `dir` is that job's, with its code in place.

#include <optional>
#include <string>

#include "runtime/job_dir.h"
#include "runtime/results/file_list.h"
#include "runtime/results/path_set.h"
#include "runtime/store/store.h"

namespace covey {

// For a job or a group that has ended, and absent if it worked elsewhere. `later` waits for it,
// with a snapshot of the directory `snapshot_of`, which may be empty.
std::optional<EarlierJob> as_job_in_own_directory(Store& store, const std::string& id,
                                                  const WorkflowRecord& later,
                                                  const std::string& snapshot_of);

// Both throw Error if a file that the job made has been written again since.
FileList files_written_by(const EarlierJob& job, const JobDir& dir);
// What the later job's snapshot has only because it was taken too early.
PathSet files_deleted_by(const EarlierJob& job, const JobDir& dir);

// The directories that have those copies.
Strings copies_of_written_files(const JobDir& earlier);

}  // namespace covey
