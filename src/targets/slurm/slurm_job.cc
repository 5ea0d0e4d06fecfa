#include "targets/slurm/slurm_job.h"

#include <filesystem>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "job/frameworks/planner.h"
#include "runtime/store/workdir.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/host/host_job.h"
#include "targets/host/job_files.h"
#include "targets/nodes/spool.h"
#include "targets/slurm/node_job.h"
#include "targets/slurm/request.h"
#include "targets/slurm/script.h"
#include "targets/slurm/slurm_deputy.h"
#include "targets/slurm/slurm_target.h"

namespace covey {
namespace {

std::string output_on_nodes(const JobRequest& request) {
  const Job& job = request.job;
  if (request.stated_output) return *request.stated_output;
  if (!job.output.path.empty()) return job.absolute(job.output.path);
  const auto claim = request.options.volumes.find(job.output.claim);
  if (claim != request.options.volumes.end()) return claim->second;
  Diagnostics reported_later;
  const std::string shared = read_slurm_options(job, reported_later).shared_dir;
  if (shared.empty()) return request.default_output;
  return shared + "/outputs/" + (request.default_output.empty() ? kIdToCome : request.id);
}

void throw_located(const Diagnostics& found) {
  std::string text;
  for (const Diagnostic& diagnostic : found.sorted()) text += "\n" + render(diagnostic, false);
  if (found.has_errors())
    throw Error("this cluster could never run the job\n" + std::string(trim(text)));
}

// They travel as JSON, which would change other bytes.
void check_encodings(const NodeOrder& order, const SlurmNodeJob& job, Diagnostics& diagnostics) {
  const auto survives = [](const std::string& text) {
    return valid_utf8_size(text) == text.size();
  };
  if (!survives(order.job.directory + order.job.workdir + order.output))
    diagnostics.error(order.job.where("workdir"),
                      "on Slurm, the job's directories need names in UTF-8");
  for (const auto& [reference, value] : job.host.share.secrets) {
    if (reference.first == EnvSource::kFromFile && !survives(value))
      diagnostics.error(order.job.where("env"), quote(reference.second) + " is not UTF-8 text",
                        "encode it, with base64 say");
  }
}

class SlurmJob final : public PreparedJob {
 public:
  SlurmJob(const JobRequest& request, Diagnostics& diagnostics)
      : order_{request.job, request.id, request.dir, output_on_nodes(request), request.options},
        job_(settle_node_job(order_, request.is_to_run(), diagnostics)),
        store_dir_(request.dir),
        starts_with_(request.starts_with) {
    if (request.is_to_run() && !request.options.queued) host_job_ = surrounding_allocation();
    if (!order_.output.empty() && !order_.output.starts_with('/'))
      diagnostics.error({{}, "--output"}, "is on another cluster", "`covey cp` brings it here");
    // The job's sbatch is found on this very PATH.
    if (request.purpose == Purpose::kSubmit && !diagnostics.has_errors() &&
        !find_program("sbatch", get_env("PATH").value_or("")))
      throw Error("there is no sbatch on PATH; submit from a login node, or name one as `login`",
                  kExitUnavailable);
    if (!host_job_) check_encodings(order_, job_, diagnostics);
    if (!host_job_) request_ = request_for_job(job_.host.gang.job, job_.options, diagnostics);
    if (!job_.options.shared_dir.empty()) move_to({job_.options.shared_dir + "/jobs/" + order_.id});
  }

  const Gang& gang() const override { return job_.host.gang; }
  std::string output() const override { return order_.output; }

  std::unique_ptr<Site> preview() override {
    return std::make_unique<NodeSite>(job_, NodeLayout::imagined(gang().job), order_.dir.files(1),
                                      1, nullptr);
  }

  Json rendered(Strings& notes) override {
    notes.emplace_back(
        "the script has this machine's paths, so convert it where you will submit it");
    try {
      fit();
    } catch (const SlurmError& error) {
      notes.push_back(format("the script is not fitted to a partition: {}", error.what()));
    }
    if (order_.job.code)
      notes.push_back("the script does not fetch the code, and expects it in " + order_.dir.code());
    return Json::array({script()});
  }

  void verify() override {
    if (std::ranges::any_of(gang().plugins, &Gang::NamedPlugin::external)) {
      const std::unique_ptr<Site> site = preview();
      const Planner trial(gang(), *site, 1);
    }
    if (host_job_) {
      check_host_job();
      return;
    }
    if (get_env("SLURM_CLUSTERS") || get_env("SBATCH_CLUSTERS")) {
      throw Error(
          "SLURM_CLUSTERS would send the job to another cluster, where Covey cannot follow it; "
          "unset it, or run Covey on a login node of that cluster");
    }
    try {
      fit();
      client_.run_with(sbatch_environment(), {"sbatch", "--test-only"}, script(), "/");
    } catch (const SlurmError& error) {
      // A server's job has been accepted, and nodes that are busy or away come back.
      const bool may_wait = (order_.options.queued && error.may_pass()) ||
                            contains(error.what(), "nodes are busy") ||
                            contains(error.what(), "equired node not available") ||
                            contains(error.what(), "partition not available");
      if (!may_wait) throw;
    }
  }

  void carry(Supervision supervision) override {
    if (host_job_) {
      supervise_as_guest(std::move(supervision));
      return;
    }
    const Spool spool{format("{}/files/slurm-{}-{}", order_.dir.path, order_.id, random_hex(4))};
    BatchJob batch{
        script(), sbatch_environment(), workdir(), [&, state = supervision.lifecycle.state()] {
          prepare_workdir();
          spool.create(state);
          write_file(spool.secrets(), dump(secret_part_of(order_, job_.host.share.secrets)));
        }};
    batch.environment.push_back(format("{}={}", kSpoolVariable, spool.path));
    act_as_slurm_deputy(
        std::move(supervision),
        {spool.path, is_moved() ? order_.dir.path : "", client_, job_.options.poll_interval},
        std::move(batch));
  }

  bool needs_this_machine() const override { return host_job_.has_value(); }
  bool is_prepared_again() const override { return host_job_.has_value(); }

 private:
  bool is_moved() const { return order_.dir.path != store_dir_.path; }

  // The nodes cannot see the store, so what they need of it goes where they can.
  void move_to(JobDir dir) {
    // The copy is removed in the end, so it must not be the store under another name.
    std::error_code ignored;
    if (std::filesystem::weakly_canonical(dir.path, ignored) ==
        std::filesystem::weakly_canonical(store_dir_.path, ignored))
      return;
    const auto move = [&](std::string& path) {
      if (path.starts_with(store_dir_.code()))
        path = dir.code() + path.substr(store_dir_.code().size());
    };
    move(order_.job.workdir);
    move(order_.options.workdir);
    for (Role& role : order_.job.roles) move(role.workdir);
    order_.dir = std::move(dir);
  }

  void prepare_workdir() const {
    if (is_moved()) share_code();
    start_with_results_of(starts_with_, order_.job, store_dir_);
  }

  // The job then runs in that copy, and its results stay there.
  void share_code() const {
    namespace fs = std::filesystem;
    make_directories(order_.dir.path, 0700);
    if (!exists(store_dir_.code())) return;
    const bool is_new = !exists(order_.dir.code());
    std::error_code error;
    if (is_new) {
      fs::copy(store_dir_.code(), order_.dir.code(),
               fs::copy_options::recursive | fs::copy_options::copy_symlinks, error);
    }
    if (error) {
      try_remove_tree(order_.dir.code());
      throw Error(format("cannot copy the code to {}: {}", order_.dir.code(), error.message()));
    }
    move_workdir_root(store_dir_, order_.dir.code());
    if (is_new) mark_workdir(store_dir_);
  }

  void fit() {
    Diagnostics found;
    if (job_.options.partition.empty())
      job_.options.partition = get_env("SBATCH_PARTITION").value_or("");
    std::vector<NodeOffer> offers = client_.offers();
    if (std::ranges::any_of(request_.components, &Component::has_open_cpus))
      take_default_cpus(request_, job_.options, offers, client_.cpus_per_gpu());
    fit_request(request_, gang().job, job_.options, std::move(offers), found);
    throw_located(found);
  }

  std::string workdir() const {
    const Job& job = order_.job;
    return job.code && job.code->mount_path.empty() ? order_.dir.code() : job.absolute(job.workdir);
  }

  std::string script() const {
    return batch_script(order_.job.name, request_, job_.options, workdir(), job_.executable,
                        dump(public_part_of(order_)));
  }

  Strings sbatch_environment() const {
    Strings variables = client_.environment();
    std::erase_if(variables, [text = script()](const std::string& entry) {
      return overrules_script(entry, text) || entry.starts_with(format("{}=", kSpoolVariable));
    });
    return variables;
  }

  void check_host_job() const {
    const std::string advice = "; unset SLURM_JOB_ID to submit a job, or pass --on local";
    Allocation allocation;
    try {
      allocation = client_.allocation(*host_job_);
    } catch (const SlurmError& error) {
      throw SlurmError(error.what() + advice);
    }
    if (allocation.state != "RUNNING")
      throw SlurmError(format("Slurm job {} is {}{}", *host_job_, allocation.state, advice));
    place_replicas(gang().job, allocation.nodes);
  }

  void supervise_as_guest(Supervision supervision) {
    AllocationUse allocation_use{*host_job_, order_.dir};
    supervision.make_target = [&](EventLoop& loop, TargetListener& listener) {
      prepare_workdir();
      if (is_moved()) {
        Diagnostics found;
        job_ = settle_node_job(order_, true, found);
        throw_if_errors(found);
      }
      if (job_.options.container == ImageRunner::kPyxis) job_.executable = pyxis_agent(order_.dir);
      return make_slurm_target(loop, listener, job_, allocation_use);
    };
    supervision.wind_up = [this](const State& state) {
      Troubles troubles = keep_results(store_dir_, order_.output, state);
      if (is_moved()) clear_shared_directory(order_.dir);
      return troubles;
    };
    supervise(std::move(supervision));
  }

  NodeOrder order_;
  SlurmNodeJob job_;
  JobDir store_dir_;
  std::vector<EarlierJob> starts_with_;
  SlurmClient client_ = SlurmClient::of_this_process();
  SlurmRequest request_;
  std::optional<std::string> host_job_;  // The allocation that this process is in already.
};

}  // namespace

std::unique_ptr<PreparedJob> prepare_slurm_job(const JobRequest& request,
                                               Diagnostics& diagnostics) {
  return std::make_unique<SlurmJob>(request, diagnostics);
}

}  // namespace covey
