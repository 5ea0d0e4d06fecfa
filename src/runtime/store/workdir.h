#pragma once

// The one rule for files: what a job makes or changes in a working directory of Covey's is a
// result.
//
// That directory is the job's `code/`, or a copy of it where a cluster's nodes can see it. A job
// that runs in pods has their changes brought back to `code/`. Everything here acts with the rights
// of the directory's owner, and failures throw Error.

#include <string>

#include "base/json_fwd.h"
#include "runtime/job_dir.h"
#include "runtime/results/file_list.h"

namespace covey {

std::string workdir_root(const JobDir& dir);
void move_workdir_root(const JobDir& dir, const std::string& root);

// Once the code is in place. All that differs from now on is a result.
void mark_workdir(const JobDir& dir);
// Records what the job's code was: the content of `archive`, or if that is -1 of `code/`.
void note_code(const JobDir& dir, int archive);
bool is_workdir_marked(const JobDir& dir);

// For a job that was stored without a mark: its files are compared with the snapshot in `archive`,
// which may be -1, or with the commit that was checked out. What cannot be compared is a result.
void mark_workdir_afterwards(const JobDir& dir, int archive, bool is_checkout);

FileList results_of(const JobDir& dir);
// Those of `earlier`, a job of the same store that may have been removed. A file of the code that
// the user has edited between the two jobs is not among them.
FileList results_to_inherit(const JobDir& dir, const std::string& earlier);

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
