#pragma once

#include <cstdint>

#include "base/enum_names.h"

namespace covey {

// What a process is to its replica.
enum class ProcessKind : uint8_t {
  kMain,      // The replica succeeds when all of these have.
  kHeld,      // A main process that starts when an MPI launcher hands over its rank.
  kLauncher,  // That launcher. It has to succeed too, but is passed no signals.
  kInit,      // Runs to its end before the processes listed after it start.
  kHelper,    // Runs beside them until the job ends. Its failure is the replica's.
  kSidecar,   // The same, but its failure harms nothing.
  kShell,     // Not started: the setting for commands that arrive in place of ssh.
};
constexpr auto names_of(ProcessKind) {
  return enum_names("main", "held", "launcher", "init", "helper", "sidecar", "shell");
}

constexpr bool is_main(ProcessKind kind) {
  return kind == ProcessKind::kMain || kind == ProcessKind::kHeld;
}

}  // namespace covey
