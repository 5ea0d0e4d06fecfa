#pragma once

// Small programs that a job's own processes run, and that knock on an agent's command socket. Each
// takes the words after its name, returns an exit code and may throw Error.

#include "base/text.h"

namespace covey {

// `covey __ssh DIRECTORY [ssh options] HOST COMMAND...`. DIRECTORY is the ssh plugin's.
int stand_in_for_ssh(const Strings& words);

// `covey __mpi-rank DOORS`, as started by mpirun in place of a rank.
int stand_in_for_rank(const Strings& words);

}  // namespace covey
