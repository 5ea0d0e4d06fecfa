#include "targets/registry.h"

#include "base/error.h"
#include "base/format.h"
#include "job/formats/pipeline.h"
#include "job/formats/submarine/submarine.h"
#include "system/os/file.h"
#include "targets/kubernetes/run/kubernetes_driver.h"
#include "targets/local/local_driver.h"
#include "targets/slurm/slurm_driver.h"
#include "targets/ssh/ssh_driver.h"

namespace covey {
namespace {

// Submarine's files may name it, and can still be checked and converted.
bool is_yarn(std::string_view name) { return name == kTargetOfYarn; }

}  // namespace

const std::vector<const Driver*>& all_drivers() {
  static const std::vector<const Driver*> drivers{
      &local_driver(),
      &kubernetes_driver(),
      &slurm_driver(),
      &ssh_driver(),
  };
  return drivers;
}

Strings driver_names() {
  Strings names;
  for (const Driver* driver : all_drivers()) names.push_back(driver->name());
  return names;
}

std::string driver_names_in_words(bool only_rendering) {
  Strings names = driver_names();
  std::erase_if(names, [&](const std::string& name) {
    return only_rendering && !capabilities_of(name).renders;
  });
  const std::string last = names.back();
  names.pop_back();
  return join(names, ", ") + " or " + last;
}

const Driver* find_driver(std::string_view name) {
  for (const Driver* driver : all_drivers()) {
    if (name.empty() || equal_ignoring_case(driver->name(), name)) return driver;
  }
  return nullptr;
}

const Driver& driver_named(std::string_view name) {
  if (const Driver* driver = find_driver(name)) return *driver;
  throw Error(
      format("this Covey has no target {}; it has {}", quote(name), driver_names_in_words()));
}

Capabilities capabilities_of(std::string_view name) {
  const Driver* driver = find_driver(name);
  return driver != nullptr ? driver->capabilities() : Capabilities();
}

std::optional<std::string> read_driver_name(const Field& field) {
  if (is_yarn(lower(field.node().text))) {
    field.error("YARN is not a target of Covey", "choose from: " + join(driver_names(), ", "));
    return std::nullopt;
  }
  const std::optional<size_t> index = field.one_of(driver_names());
  return index ? std::optional(driver_names().at(*index)) : std::nullopt;
}

void check_target(const Job& job, Diagnostics& diagnostics) {
  if (const Driver* driver = find_driver(job.target.type)) {
    driver->check_options(job, diagnostics);
  } else if (!is_yarn(job.target.type)) {
    diagnostics.error(job.target.place,
                      format("expected a target, found {}", quote(job.target.type)),
                      suggest(job.target.type, driver_names()));
  }
}

Gang check_job_and_target(Job job, Diagnostics& diagnostics) {
  if (!job.steps.empty()) {
    read_steps(job, [&](const PipelineStep& /*step*/, Job one, const Params& /*stand_ins*/,
                        Diagnostics& found) {
      check_job_and_target(std::move(one), found);
      diagnostics.absorb(found);
      return !diagnostics.full();
    });
    return {};
  }
  check_target(job, diagnostics);
  return check_job(std::move(job), diagnostics);
}

std::unique_ptr<PreparedJob> prepare_job(JobRequest request, Diagnostics& diagnostics) {
  Job& job = request.job;
  if (is_yarn(job.target.type)) {
    diagnostics.add({request.purpose == Purpose::kPlan ? Severity::kWarning : Severity::kError,
                     job.where("target"), "YARN is not a target of Covey",
                     "pass --on local to run on this machine, or --on kubernetes"});
    job.target = {};
  }
  check_target(job, diagnostics);
  const Driver* driver = find_driver(job.target.type);
  if (driver == nullptr) return nullptr;
  job.target.type = driver->name();
  const Capabilities can = driver->capabilities_for(job);
  const RunOptions& options = request.options;
  if (options.engine ? !can.uses_this_machine : !options.volumes.empty() && !can.shares_files) {
    diagnostics.error({{}, options.engine ? "--container" : "--volume"},
                      "is for a run on this machine", "leave it out, or pass --on local");
  }
  if (job.sweep && request.is_to_run() && !can.uses_this_machine) {
    diagnostics.error(
        job.where("sweep"), "a sweep is several jobs, and this command is for one",
        "`covey submit` runs them all; for one of them, give each of its parameters with --set");
  }
  return driver->prepare(std::move(request), diagnostics);
}

void clear_leftovers(const JobDir& dir, LeftOutput output) {
  for (const Driver* driver : all_drivers()) driver->clear_leftovers(dir, output);
}

void fetch_results_of(const std::vector<EarlierJob>& earlier, const JobDir& dir) {
  for (const EarlierJob& job : earlier)
    clear_leftovers({parent_of(dir.path) + "/" + job.id}, LeftOutput::kCollect);
}

}  // namespace covey
