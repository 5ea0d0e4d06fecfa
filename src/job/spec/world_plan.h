#pragma once

#include <string>

namespace covey {

// The world that a job's processes are to form, as one replica needs to know it.
struct WorldPlan {
  int size = 0;  // 0: the user's own mpirun decides.
  int nodes = 1;
  int node = 0;
  int processes = 1;
  std::string address;  // Where launchers meet, if the framework has such a place.
  int port = 0;
  bool is_exact = true;  // False for a manifest, where a launcher's flags have the last word.
  bool is_per_replica = false;  // The command runs once in the replica.
  bool names_launcher = false;  // And it was seen to have a launcher.

  // Whether a launcher may start another number of processes. One is also what "not stated" is.
  bool is_open() const { return processes == 1 || !is_exact; }
};

}  // namespace covey
