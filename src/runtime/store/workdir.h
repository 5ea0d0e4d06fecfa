#pragma once

// The one rule for files: what a job makes or changes in a working directory of Covey's is a
// result.
//
// That directory is the job's `code/`, or a copy of it where a cluster's nodes can see it. A job
// that runs in pods has their changes brought back to `code/`. Everything here acts with the rights
// of the directory's owner, and failures throw Error.

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "runtime/job_dir.h"
#include "runtime/results/checksums.h"
#include "runtime/results/file_list.h"
#include "runtime/results/file_times.h"
#include "runtime/results/path_set.h"

namespace covey {

std::string workdir_root(const JobDir& dir);
void move_workdir_root(const JobDir& dir, const std::string& root);

// Once the code is in place. All that differs from now on is a result.
void mark_workdir(const JobDir& dir);
// Records what the job's code was: the content of `archive`, or if that is -1 of `code/`.
void note_code(const JobDir& dir, int archive);
// Absent if it was not recorded, or is no longer needed.
std::optional<Checksums> code_checksums(const JobDir& dir);
bool is_workdir_marked(const JobDir& dir);
// Once earlier results have been copied over the code. It does not become a result by that.
void backdate_code(const JobDir& dir, const FileTimes& times);

// For a job that was stored without a mark: its files are compared with the snapshot in `archive`,
// which may be -1, or with the commit that was checked out. What cannot be compared is a result.
void mark_workdir_afterwards(const JobDir& dir, int archive, bool is_checkout);

FileList results_of(const JobDir& dir);

// What a job that has ended deleted of its code. One on other machines leaves the copies here of
// the files that it began with, and those that it deleted there are listed too. Absent if it ran in
// the user's own directory.
std::optional<PathSet> deletions_of(const JobDir& dir);

// Null if there are none.
Json results_json(const JobDir& dir);

// For a job that has ended: deletes the copies of its code that it left unchanged.
void prune_workdir(const JobDir& dir);

// Where a removed job's results stay.
std::string kept_workdir(const std::string& home, const std::string& id);
// Moves them there, if there are any, so that the job's directory can be deleted.
void set_results_aside(const JobDir& dir, const std::string& kept);
void remove_kept_workdir(const std::string& kept);

}  // namespace covey
