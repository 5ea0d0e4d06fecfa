#pragma once

// The steps of a pipeline, and the trials of a sweep, run one commit even if their git `ref` moves.
//
// Only a job's own user can fetch, so the jobs settle that among themselves, in a folder that they
// share: the first to fetch a `ref` notes its commit, and the others take that.

#include <string>

#include "runtime/store/store.h"

namespace covey {

// Empty for a job that has none.
std::string commits_folder(const std::string& home, const JobRecord& record);

// Those that no stored job names.
void remove_unused_commits(Store& store);

}  // namespace covey
