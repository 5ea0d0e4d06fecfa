#pragma once

#include <sys/types.h>
#include <optional>
#include <string>
#include <string_view>
#include "runtime/job_dir.h"
#include "system/os/fd.h"

namespace covey {

// The descriptors with which a supervisor or a deputy is started.
inline constexpr int kOrderFd = 3;
inline constexpr int kJournalFd = 4;
inline constexpr int kListenerFd = 5;

// Keeps what `covey __supervise` would need to take over a job of `covey run`. That has the job's
// environment and secrets, so it is kept in memory, under /dev/shm, and never outlasts the
// machine's uptime. Where that fails, the job only cannot be taken over.
void keep_order(const JobDir& dir, std::string_view order);
// Empty if there is none.
Fd open_kept_order(const JobDir& dir);
void forget_order(const JobDir& dir);

// Starts a deputy or a supervisor for a job that has lost its own, and gives it a moment to catch
// up. False if the job cannot have another.
bool revive(const JobDir& dir);

// The process that holds the job, if a signal has stopped it.
std::optional<pid_t> stopped_supervisor(const JobDir& dir);
// Says so, with what to do. Empty if it has not been stopped.
std::string describe_stopped_supervisor(const JobDir& dir);
// Throws that as an Error.
void refuse_stopped_supervisor(const JobDir& dir);

}  // namespace covey
