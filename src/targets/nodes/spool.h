#pragma once

// The directory through which a deputy on a login node and a supervisor on the nodes talk.
// The supervisor's journal and logs are in it, and it lasts over requeues. It holds no database and
// no lock, so any shared file system will do.

#include <optional>
#include <string>
#include <vector>

#include "runtime/job_dir.h"
#include "runtime/protocol/control_messages.h"

namespace covey {

// Tells the batch script where it is. A script that was submitted by hand has none.
inline constexpr const char* kSpoolVariable = "COVEY_SPOOL";

struct Spool {
  std::string path;

  JobDir dir() const { return {path}; }
  // What the commands that start the supervisor print.
  std::string output() const { return path + "/slurm.out"; }
  // What the script may not hold. It is removed when the job ends.
  std::string secrets() const { return path + "/secrets.json"; }

  // The job carries on from `state`. Throws Error.
  void create(const State& state) const;

  // The first of the cluster's jobs to ask gets it, so a submission that was made twice runs once.
  bool claim(const std::string& asker) const;
  // Empty until one has.
  std::string claimant() const;

  void add_request(const ControlRequest& request) const;
  std::vector<ControlRequest> requests() const;
  // The cancellation or suspension among them that counts.
  std::optional<ControlRequest> stop_request() const;

  // The output's last lines, with these values and the credentials in variables masked. It is
  // emptied.
  std::string take_output(const Strings& secret_values) const;
};

}  // namespace covey
