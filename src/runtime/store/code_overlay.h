#pragma once

// How what an earlier job did to its files meets a new job's code, which the user may have edited
// in between. Failures throw Error.

#include "runtime/job_dir.h"
#include "runtime/results/file_list.h"
#include "runtime/results/path_set.h"
#include "runtime/store/record.h"

namespace covey {

// The results of `earlier`, a job of the same store that may have been removed. A file of the code
// that the user has edited between the two jobs is not among them, but in `edited`. So is one that
// the user has added, unless the job is carried on.
FileList results_to_inherit(const JobDir& dir, const EarlierJob& earlier, Strings& edited);

// Deletes these from the code of `dir`, but for files that differ from those of `earlier`. A folder
// whose place that job has given to a file or a link goes too, and the other way round.
void delete_from_code(const JobDir& dir, const JobDir& earlier, const PathSet& paths);

}  // namespace covey
