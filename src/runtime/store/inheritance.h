#pragma once

// Which results of earlier jobs a job starts with.
//
// A job notes who wrote each file that it was given. So where two branches of a pipeline meet, a
// file that one of them has changed replaces the one that the other has only passed along. To
// delete a file is to change it, but that gives way to a version which the other branch has
// written.

#include <string>
#include <vector>

#include "runtime/job_dir.h"
#include "runtime/results/file_list.h"
#include "runtime/store/record.h"

namespace covey {

// A list for each of `earlier`, and no file in two of them. Throws Error if two jobs have different
// files of one name, and neither comes from the other.
std::vector<FileList> inherit_results(const JobDir& dir, const std::vector<EarlierJob>& earlier);

// Once the job's code is in place: takes away what these jobs, or those before them, have deleted.
void drop_deleted_code(const JobDir& dir, const std::vector<EarlierJob>& earlier);

// For a job that has ended: a large file that it has left as it was given becomes a hard link to
// the first copy, so that a hundred trials do not keep a hundred copies of their data.
void share_inherited_files(const JobDir& dir);

}  // namespace covey
