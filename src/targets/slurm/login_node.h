#pragma once

// What is done where Slurm's commands are.

#include "base/text.h"
#include "targets/host/finding.h"

namespace covey {

Finding examine_slurm(const std::string& topic, const std::string& partition);

// For a job with `login`: `carry` and `resume` as in remote/far_start.h, `verify` with the same
// order, and `examine` with a partition.
inline constexpr const char* kSlurmCommand = "__slurm-job";

// That and Slurm's other hidden commands. Absent if `name` is none of them.
std::optional<int> run_slurm_command(const std::string& name, const Strings& words);

}  // namespace covey
