#pragma once

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "job/frameworks/plan.h"
#include "job/spec/job.h"

namespace covey {

// What a target tells the plugins about the place where one attempt runs. Asking twice gives the
// same answer. A method that cannot provide what is asked throws Error.
class Site {
 public:
  virtual ~Site() = default;

  struct Facts {
    std::string job_id;
    std::string output;
    std::string files;       // The directory in which the plugins' files appear.
    std::string executable;  // Covey itself, as the job's processes can run it.
    std::string interface;   // The network interface for collectives. Empty: theirs to choose.
    bool one_machine = false;
    // Ranks have Slurm's variables, and get SIGUSR1 before the time limit.
    bool warns_with_sigusr1 = false;
    bool has_rocm = false;  // Its GPUs are AMD's, and named as in ROCR_VISIBLE_DEVICES.
  };
  virtual const Facts& facts() const = 0;

  // The address at which the job's other processes reach a replica.
  virtual std::string host(const Role& role, int replica) const = 0;

  // The name by which they know it, which under a `hostname` pattern may be another.
  virtual std::string name(const Role& role, int replica) const { return host(role, replica); }
  // What that name resolves to.
  virtual std::string address(const Role& role, int replica) const { return host(role, replica); }

  // What the user calls a replica's machine, where that is known before the job starts.
  virtual std::string machine(const Role& /*role*/, int /*replica*/) const { return {}; }
  // A replica's own, where the machines name it differently and the facts list all the names.
  virtual std::string interface(const Role& /*role*/, int /*replica*/) const {
    return facts().interface;
  }

  // Where the job's code appears to a role. Empty: in the job's `workdir`.
  virtual std::string code_directory(const Role& /*role*/) const { return {}; }

  // The job's hosts or their domain, apart from loopback, as `no_proxy` lists them.
  virtual Strings own_hosts() const { return {}; }

  // For `$(NAME)` in other values. Only a site that is about to start processes gives the real one.
  virtual std::string secret(const Setting& /*setting*/) const { return "***"; }

  // For `$(NAME)` in a command, where only the replica itself will know the spec's variables.
  virtual std::optional<std::string> deferred(std::string_view /*name*/) const { return {}; }

  // A port on which the owner of `name` may listen. `usual` is the framework's custom, which a site
  // is free to depart from unless the user asked for it (`fixed`).
  struct PortWish {
    int usual = 0;
    bool fixed = false;
    bool preferred = false;  // To be used if it is free.
  };
  virtual int port(const std::string& name, PortWish wish) = 0;

  // The entries of CUDA_VISIBLE_DEVICES for a replica. Absent: leave that variable alone.
  virtual std::optional<Strings> gpus(const Role& role, int replica) const = 0;
  // True also where only the replica itself can tell, and has a probe to do so.
  virtual bool may_see_accelerators(const Role& role) const = 0;

  // How many CPUs each process of the role can keep busy without crowding the others. 0 if
  // it has a machine of unknown size to itself.
  virtual int cpus_per_process(const Role& role) const = 0;

  // A variable that the processes get from whoever started the job.
  virtual std::optional<std::string> inherited(const std::string& name) const = 0;

  // The address of the command socket of a replica's agent.
  virtual std::string command_socket(const Role& role, int replica) const = 0;

  // The same for the job's other replicas.
  virtual std::string remote_command_socket(const Role& role, int replica) const {
    return command_socket(role, replica);
  }

  // The cluster's own way to start MPI, with each rank on its replica's machine. It takes `-n COUNT
  // PROGRAM`. Empty if there is none.
  virtual Strings mpi_launcher() const { return {}; }

  // A program of the environment in which `python` has `package`, if that environment has one.
  virtual std::optional<std::string> tool_for(const std::string& /*python*/,
                                              const std::string& /*package*/,
                                              const std::string& /*tool*/) const {
    return {};
  }

  // A directory with a short path, for sockets and the like, that goes with the attempt.
  virtual std::string scratch() = 0;

  // A file with a secret that only the job's processes can read. Empty if the site has none.
  virtual std::string key_file() { return {}; }

  // Runs `covey-plugin-NAME` and returns what it printed.
  virtual Json call_plugin(const std::string& name, const Json& request) = 0;
};

}  // namespace covey
