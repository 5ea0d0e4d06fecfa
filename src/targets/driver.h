#pragma once

// A job for Kubernetes or Slurm, from its checks to its end. `covey run` and a server's supervisors
// take the same steps.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "job/frameworks/gang.h"
#include "job/frameworks/site.h"
#include "runtime/supervisor/supervisor.h"
#include "targets/host/machine.h"

namespace covey {

struct ClusterRequest {
  Job job;
  std::string id;
  JobDir dir;
  RunOptions options;
  std::optional<std::string> stated_output;  // From --output.
  std::string default_output;
  int earlier_attempts = 0;
  bool has_secrets_here = true;  // False where the job is only looked at.
  Strings left_out;              // Of a workdir that is shipped.
  std::string workdir_from;      // The job whose results it is still to be given. May be empty.
};

class ClusterJob {
 public:
  virtual ~ClusterJob() = default;

  virtual const Gang& gang() const = 0;
  // For its record: a directory, or where on the cluster it is.
  virtual std::string output() const = 0;

  // These three may throw Error.
  virtual std::unique_ptr<Site> preview() = 0;
  // What would be sent to the cluster, for `covey convert`. `notes` gets what that cannot do.
  virtual Json rendered(Strings& notes) = 0;
  // Asks the cluster whether it would take the job, and changes nothing.
  virtual void verify() = 0;

  // After verify(): a line about what ignore rules left out of the code that it ships, if anything.
  virtual std::string remark_on_code() const { return {}; }

  // What a fork has to keep for carry().
  virtual std::vector<int> descriptors() const { return {}; }

  // After verify(), turns this process into the job's deputy or supervisor. Returns when it has
  // ended or is parked.
  virtual void carry(Supervision supervision) = 0;

  // For the process that forked that one: whether the job would end with this machine.
  virtual bool needs_this_machine() const { return false; }
};

// For the job's target, which is not `local`. Of no use if `diagnostics` then has errors.
std::unique_ptr<ClusterJob> prepare_cluster_job(ClusterRequest request, Diagnostics& diagnostics);

// Takes over from a deputy that was killed, or clears up after a supervisor that was.
void resume_as_deputy(Supervision supervision);

// `covey __deputy DIRECTORY`.
int revive_as_deputy(const JobDir& dir);

}  // namespace covey
