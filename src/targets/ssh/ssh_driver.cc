#include "targets/ssh/ssh_driver.h"

#include "base/json.h"
#include "targets/remote/far_link.h"
#include "targets/ssh/options.h"
#include "targets/ssh/ssh_job.h"
#include "targets/ssh/ssh_supervisor.h"

namespace covey {
namespace {

class SshDriver final : public Driver {
 public:
  std::string name() const override { return "ssh"; }
  Capabilities capabilities() const override { return {.shares_files = false}; }
  std::string address_option() const override { return "hosts"; }

  Json options_schema() const override {
    return schema_of_options({{"hosts", "string array"},
                              {"hostfile", "string"},
                              {"sshOptions", "string array"},
                              {"setup", "string array"},
                              {"directory", "string"},
                              {"executable", "string"},
                              {"interface", "string"},
                              {"lostAfter", "string number"},
                              {"sameVersions", "boolean string"}});
  }

  void check_options(const Job& job, Diagnostics& diagnostics) const override {
    read_ssh_target(job, false, diagnostics);
  }

  std::unique_ptr<PreparedJob> prepare(JobRequest request,
                                       Diagnostics& diagnostics) const override {
    return prepare_ssh_job(std::move(request), diagnostics);
  }

  void resume(Supervision supervision, const Json& note) const override {
    resume_ssh_job(std::move(supervision), note);
  }

  // These two serve any job that was handed to a far host, whatever its target.
  void clear_leftovers(const JobDir& dir, LeftOutput output) const override {
    clear_far_leftovers(dir, output);
  }
  void refresh_files(const JobDir& dir) const override { refresh_far_files(dir); }

  Finding examine(const std::string& topic, const Job& job) const override {
    return examine_hosts(topic, job);
  }

  std::optional<int> run_command(const std::string& name, const Strings& words) const override {
    return name == kSshCommand ? std::optional(supervise_on_host(words)) : std::nullopt;
  }
};

}  // namespace

const Driver& ssh_driver() {
  static const SshDriver driver;
  return driver;
}

}  // namespace covey
