#pragma once

// Keeps a submitted job from importing code that was edited after its snapshot was taken.

#include "base/text.h"

namespace covey {

struct HostJob;

// The directory that the job's snapshot was taken of. `covey submit` sets it.
inline constexpr const char* kSnapshotOfVariable = "COVEY_SNAPSHOT_OF";
// Where the job's copy is. With both, runtime/agent/probe/editable.py sees to editable installs.
inline constexpr const char* kSnapshotVariable = "COVEY_SNAPSHOT";

// Changes a process's own variables so that each entry of PYTHONPATH, its own or inherited, that
// has a copy in the job's snapshot is that copy. Does nothing for a job without a snapshot.
void point_into_snapshot(const HostJob& job, Strings& environment);

}  // namespace covey
