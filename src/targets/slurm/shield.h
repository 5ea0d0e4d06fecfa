#pragma once

// Slurm warns a job by signalling its processes, at some sites all of them. An srun among those
// would kill its step at once, and with it the ranks that have only begun to save.

#include "base/text.h"

namespace covey {

// The words that run `srun` so that it outlasts such signals.
// `executable` is this program.
Strings shielded(const std::string& executable, const Strings& srun);

// The same for the step of MPI's stand-ins, which outlast them too: the ranks would lose MPI with
// that step. A SIGTERM from the parent still ends it.
Strings shielded_with_tasks(const std::string& executable, const Strings& srun);

// `covey __srun alone|with-tasks srun ...`, which those two start.
int run_shielded(const Strings& words);

}  // namespace covey
