#pragma once

// What happens to a job's files before its first attempt and after its last, on every target.

#include <string>

#include "core/lifecycle/state.h"
#include "job/spec/job.h"
#include "runtime/job_dir.h"
#include "runtime/store/record.h"
#include "runtime/supervisor/supervision.h"
#include "system/archives/inventory.h"

namespace covey {

class FileExchange;

// Gives the job a copy of the results of `earlier`, which are jobs of the same store, and what is
// in JobDir::inputs(). A working directory of the user's own only gains files. Throws Error.
void start_with_results_of(const std::vector<EarlierJob>& earlier, const Job& job,
                           const JobDir& dir);

// The same for a job whose results are brought to `code/`, wherever its code is from.
void copy_results_into_workdir(const std::vector<EarlierJob>& earlier, const JobDir& dir);

inline constexpr int64_t kMostShippedBytes = int64_t{1} << 30;

// What is to be shipped of `root`, which lies in `code/`. Results may be of any size, and go their
// own way.
Inventory code_without_results(const JobDir& dir, const std::string& root);

// At the job's end or pause, once its last files have been collected.
[[nodiscard]] Troubles release_saves(const FileExchange& files, const State& state);

// Comes before the end of the job, or its pause, is told. A success whose files cannot be written
// to the disk becomes a failure. `output` may be empty.
[[nodiscard]] Troubles keep_results(const JobDir& dir, const std::string& output,
                                    const State& state);

}  // namespace covey
