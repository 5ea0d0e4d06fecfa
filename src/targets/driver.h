#pragma once

#include <memory>
#include "runtime/results/transfer.h"
#include "runtime/store/record.h"
#include "runtime/supervisor/supervision.h"
#include "targets/host/file_request.h"
#include "targets/host/finding.h"
#include "targets/host/host_job.h"

namespace covey {

struct Capabilities {
  // Its jobs take this machine's CPUs and GPUs, and end with a foreground `covey run`.
  bool uses_this_machine = false;
  // Its processes see this machine's paths. Otherwise they start in an image or on another
  // machine, their files are collected, and an output may be on a volume of the cluster's.
  bool shares_files = true;
  bool has_namespaces = false;
  bool keeps_secrets = false;  // A variable's `secret` is found there.
  bool renders = false;        // For `covey convert --to`.
};

enum class Purpose : uint8_t {
  kRun,
  kPlan,    // What stands in the way of a run is only a warning.
  kSubmit,  // To a server on this machine.
  kCheck,   // Nothing of this machine is looked at.
};

struct JobRequest {
  Job job;
  Purpose purpose = Purpose::kRun;
  std::string id;
  JobDir dir;
  RunOptions options;
  std::optional<std::string> stated_output;  // From --output.
  std::string default_output;
  int earlier_attempts = 0;
  bool is_under_way = false;              // It is to be taken over from a supervisor that has died.
  Strings left_out;                       // Of a workdir that is shipped.
  std::vector<EarlierJob> starts_with;    // Those whose results it is still to be given.
  std::shared_ptr<ReplicaGroups> groups;  // From a server. May be null.

  // Its secrets are then read.
  bool is_to_run() const { return purpose == Purpose::kRun; }
};

// A job on its target, from its checks to its end. `covey run` and a server's supervisors take the
// same steps. Methods may throw Error.
class PreparedJob {
 public:
  virtual ~PreparedJob() = default;

  virtual const Gang& gang() const = 0;
  // For its record: a directory, or where on the cluster it is.
  virtual std::string output() const = 0;
  virtual std::unique_ptr<Site> preview() = 0;
  // What would be sent to the cluster, for `covey convert`. `notes` gets what that cannot do.
  virtual Json rendered(Strings& notes);

  // Finds out whether the target would take the job, and changes nothing.
  virtual void verify() = 0;
  // After verify(): lines for the user, such as what ignore rules left out of the code.
  virtual Strings remarks() const { return {}; }
  // What a fork has to keep for carry().
  virtual std::vector<int> descriptors() const { return {}; }
  // After verify(), turns this process into the job's deputy or supervisor. Returns when it has
  // ended or is parked.
  virtual void carry(Supervision supervision) = 0;
  // For a target that uses this machine, whose supervisor may have work to do before it.
  virtual std::unique_ptr<Target> make_target(EventLoop& loop, TargetListener& listener);

  // For the process that forked that one, which has no more use for descriptors().
  virtual void release_descriptors() {}
  // Whether the job would end with this machine.
  virtual bool needs_this_machine() const { return false; }
  // If so, a supervisor that dies is followed by another carry(), and otherwise by resume().
  virtual bool is_prepared_again() const { return false; }
  // Whether its agents may be killed with whatever is left under them.
  virtual bool leaves_only_processes() const { return false; }
};

enum class LeftOutput : uint8_t { kCollect, kAbandon };

// All that the rest of Covey knows of a target. It has no state.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::string name() const = 0;
  virtual Capabilities capabilities() const = 0;
  // Its options may make a difference.
  virtual Capabilities capabilities_for(const Job& /*job*/) const { return capabilities(); }
  // The keys that `target` may have beside `type`, each with its JSON Schema.
  virtual Json options_schema() const = 0;
  virtual void check_options(const Job& job, Diagnostics& diagnostics) const = 0;
  // The option that `--on NAME://TEXT` sets. Empty if it has none.
  virtual std::string address_option() const { return {}; }
  // True inside a job of its cluster's, whose machines a job with no target then takes.
  virtual bool surrounds_this_process() const { return false; }

  // Of no use if `diagnostics` then has errors.
  virtual std::unique_ptr<PreparedJob> prepare(JobRequest request,
                                               Diagnostics& diagnostics) const = 0;
  // Takes over from a process that was killed, by what it has saved in JobDir::deputy().
  virtual void resume(Supervision supervision, const Json& note) const;

  // These three do nothing for a job of which it holds nothing, and may throw Error.
  // Removes what an ended job still has on its cluster.
  virtual void clear_leftovers(const JobDir& /*dir*/, LeftOutput /*output*/) const {}
  // Brings the latest files to this machine.
  virtual void refresh_files(const JobDir& /*dir*/) const {}
  // Sends files that are not on this machine as a tar stream, and returns remarks.
  virtual std::optional<Strings> export_files(const JobDir& /*dir*/, const std::string& /*output*/,
                                              const FileRequest& /*request*/,
                                              const ByteSink& /*sink*/) const {
    return std::nullopt;
  }

  // For `covey doctor`. `topic` is its name or a profile's, and `job` has the options.
  virtual Finding examine(const std::string& topic, const Job& job) const = 0;
  // Its own hidden commands, such as `covey __allocation`. Absent if `name` is none of them.
  virtual std::optional<int> run_command(const std::string& /*name*/,
                                         const Strings& /*words*/) const {
    return std::nullopt;
  }
};

// A schema's properties from a table of names, each with its types, like "string array".
Json schema_of_options(std::initializer_list<std::pair<const char*, const char*>> options);

}  // namespace covey
