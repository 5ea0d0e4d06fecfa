#include "targets/local/local_driver.h"

#include <functional>
#include "base/json.h"
#include "job/frameworks/planner.h"
#include "job/spec/field.h"
#include "targets/host/job_files.h"
#include "targets/local/local_site.h"
#include "targets/local/local_target.h"

namespace covey {
namespace {

class LocalJob final : public PreparedJob {
 public:
  LocalJob(JobRequest request, Diagnostics& diagnostics)
      : dir_(request.dir), groups_(request.groups) {
    RunOptions& options = request.options;
    // It has its GPUs, and the target finds out which.
    options.queued = options.queued || request.is_under_way;
    if (request.purpose == Purpose::kCheck) {
      job_ = check_host_job(std::move(request.job), request.id, dir_, options, diagnostics);
      check_commands(diagnostics);
    } else {
      job_ = survey_host_job(
          std::move(request.job), request.id, dir_, options,
          request.purpose == Purpose::kPlan ? Severity::kWarning : Severity::kError, diagnostics);
    }
    job_.output = output_for(request);
    if (!job_.output.empty() && !job_.output.starts_with('/'))
      diagnostics.error({{}, "--output"}, job_.output + " is on a cluster",
                        "`covey cp` brings it here");
  }

  const Gang& gang() const override { return job_.gang; }
  std::string output() const override { return job_.output; }

  std::unique_ptr<Site> preview() override {
    return std::make_unique<LocalSite>(job_, 1, dir_.files(1), LocalSite::Mode::kPreview);
  }

  // A user's plugin that fails is bad input, so it is tried before the job exists.
  void verify() override {
    if (std::ranges::none_of(gang().plugins, &Gang::NamedPlugin::external)) return;
    const std::unique_ptr<Site> site = preview();
    const Planner trial(gang(), *site, 1);
  }

  std::vector<int> descriptors() const override { return job_.share.claims->descriptors(); }

  void carry(Supervision supervision) override {
    owner_ = supervision.owner;
    supervision.make_target = std::bind_front(&LocalJob::make_target, this);
    supervision.wind_up = [this](const State& state) {
      return keep_results(dir_, job_.output, state);
    };
    supervise(std::move(supervision));
  }

  std::unique_ptr<Target> make_target(EventLoop& loop, TargetListener& listener) override {
    return make_local_target(loop, listener, job_, dir_,
                             groups_ ? std::move(*groups_) : ReplicaGroups(), owner_);
  }

  bool is_prepared_again() const override { return true; }
  bool leaves_only_processes() const override { return !job_.options.engine; }

 private:
  void check_commands(Diagnostics& diagnostics) const {
    for (const Role& role : gang().job.roles) {
      if (job_.options.engine || !gang().lacks_command(role)) continue;
      diagnostics.error(gang().job.where_in(role),
                        "has no command, and leaves that to its image's entry point",
                        "give the submission a `command`, or `container: true`");
    }
  }

  std::string output_for(const JobRequest& request) const {
    const Job& job = gang().job;
    if (request.stated_output) return *request.stated_output;
    if (!job.output.path.empty()) return job.absolute(job.output.path);
    const auto claim = request.options.volumes.find(job.output.claim);
    return claim != request.options.volumes.end() ? claim->second : request.default_output;
  }

  JobDir dir_;
  std::shared_ptr<ReplicaGroups> groups_;
  HostJob job_;
  int owner_ = -1;
};

class LocalDriver final : public Driver {
 public:
  std::string name() const override { return "local"; }
  Capabilities capabilities() const override { return {.uses_this_machine = true}; }
  Json options_schema() const override { return Json::object(); }

  void check_options(const Job& job, Diagnostics& diagnostics) const override {
    const Fields none(Field(job.target.options, "target", diagnostics));
  }

  std::unique_ptr<PreparedJob> prepare(JobRequest request,
                                       Diagnostics& diagnostics) const override {
    return std::make_unique<LocalJob>(std::move(request), diagnostics);
  }

  Finding examine(const std::string& topic, const Job& /*job*/) const override {
    return {topic, Health::kOk, "this machine"};
  }
};

}  // namespace

const Driver& local_driver() {
  static const LocalDriver driver;
  return driver;
}

}  // namespace covey
