#pragma once

// What Slurm's states and reasons mean, in plain words.

#include <optional>
#include <string>

#include "core/lifecycle/state.h"
#include "targets/slurm/replies.h"

namespace covey {

// Why a job does not run just now. It begins with "Slurm", and is empty if nothing is in its way.
std::string explain_wait(const QueueEntry& job);

// How a job has ended whose supervisor did not say. Absent while Slurm has it.
std::optional<GangEnded> verdict_of_slurm(const QueueEntry& job);

}  // namespace covey
