#include "targets/kubernetes/run/kube_job.h"

#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/convert/adapt.h"
#include "job/spec/pod.h"
#include "runtime/logs/log_index.h"
#include "runtime/store/left_out.h"
#include "runtime/store/workdir.h"
#include "system/archives/archive.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/external_plugins.h"
#include "targets/host/host_job.h"
#include "targets/host/job_files.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/pods/manifests.h"
#include "targets/kubernetes/pods/pod_template.h"
#include "targets/kubernetes/run/installation.h"
#include "targets/kubernetes/run/kube_deputy.h"
#include "targets/kubernetes/run/leftovers.h"
#include "targets/kubernetes/run/output_copy.h"
#include "targets/kubernetes/run/pod_checks.h"
#include "targets/kubernetes/run/pod_target.h"

namespace covey {
namespace {

bool is_from_this_machine(const EnvVar& variable) {
  return variable.is_secret() && variable.source != EnvSource::kSecret;
}

template <typename Visit>
void for_each_variable(Job& job, Visit visit) {
  std::ranges::for_each(job.env, visit);
  for (Role& role : job.roles) std::ranges::for_each(role.env, visit);
}

Kubeconfig find_kubeconfig(const ClusterChoice& choice) {
  try {
    return read_kubeconfig(choice);
  } catch (const Error& error) {
    if (error.exit_code() != kExitUnavailable) throw;
    throw Error(format("{}; --on local needs no cluster", error.what()), kExitUnavailable);
  }
}

class KubeJob final : public PreparedJob {
 public:
  KubeJob(JobRequest request, Diagnostics& diagnostics)
      : request_(std::move(request)), job_(settle_pod_job(request_, diagnostics)) {
    if (diagnostics.has_errors()) return;
    if (job_.options.via) {
      Strings notes;
      Diagnostics ignored;
      reshaped_ = assemble(adapt_to_operator(job_.written, foreign_format(), notes), ignored);
    }
    if (!request_.is_to_run()) return;
    check_external_plugins(job_.gang, diagnostics);
    Job holder{.directory = job_.written.directory};
    for_each_variable(job_.written, [&](const EnvVar& variable) {
      if (is_from_this_machine(variable)) holder.env.push_back(variable);
      if (variable.source == EnvSource::kFromFile)
        request_.left_out.push_back(holder.absolute(variable.value));
    });
    for (const auto& [where, value] : read_secrets(holder, diagnostics, request_.options.allotment))
      secrets_[secret_key_of({"", where.second, where.first})] = value;
  }

  const Gang& gang() const override { return reshaped_ ? *reshaped_ : job_.gang; }

  std::string output() const override {
    if (!job_.terms.output_claim.empty())
      return "claim:" + job_.terms.output_claim +
             job_.terms.output.substr(std::string_view(kPodOutput).size());
    if (job_.terms.output != kPodOutput) return "pod:" + job_.terms.output;
    const std::string& path = job_.written.output.path;
    return request_.stated_output.value_or(path.empty() ? request_.default_output
                                                        : job_.written.absolute(path));
  }

  std::unique_ptr<Site> preview() override {
    ask_plugins();
    auto site = std::make_unique<PodSite>(job_);
    site->show_references();
    return site;
  }

  Json rendered(Strings& notes) override;

  void verify() override {
    const Kubeconfig config = find_kubeconfig(job_.options.cluster);
    job_.terms.in_namespace = config.namespace_for(job_.terms.in_namespace);
    cluster_ = std::make_shared<Cluster>(config);
    KubeApi api(cluster_, std::chrono::seconds(request_.options.queued ? 120 : 2));
    if (job_.options.via) {
      check_operator(api);
      return;
    }
    ask_plugins();
    check_cluster(api, job_);
    if (!job_.written.code) pack_code();
  }

  std::vector<int> descriptors() const override {
    return code_ ? std::vector{code_->get()} : std::vector<int>();
  }

  Strings remarks() const override { return split(describe_ignored({.ignored = ignored_}), '\n'); }

  void carry(Supervision supervision) override;

  bool needs_this_machine() const override {
    const auto note = try_read_file(request_.dir.deputy());
    const auto on_cluster = Json::parse(note.value_or("{}")).get<ClusterObjects>();
    return on_cluster.supervisor.empty() && on_cluster.foreign_job.empty();
  }

 private:
  void ask_plugins() {
    PodSite site(job_, [this](const std::string& name, const Json& request) {
      Json answer = call_external_plugin(name, request, job_.written.directory);
      job_.terms.plugin_answers[name] = dump(answer);
      return answer;
    });
    const Planner trial(job_.gang, site, 1);
  }

  void pack_code() {
    if (!job_.terms.ships_code || code_) return;
    const Job& job = job_.written;
    request_.left_out.push_back(output());
    const Inventory inventory =
        is_code_in_store()
            ? code_without_results(request_.dir, workdir_at_home())
            : take_inventory(job.absolute(job.workdir), request_.left_out, kMostShippedBytes);
    ignored_ = inventory.ignored;
    code_ = std::make_shared<Fd>(pack_archive(inventory, {}).file);
  }

  // Where in `code/` the pods' working directory belongs. Empty if it is not from there.
  std::string part_of_code() const {
    const Job& job = job_.written;
    const std::string workdir = job.absolute(job.workdir);
    const std::string code = job.absolute(request_.dir.code());
    return job.code ? "/" : lies_within(workdir, code) ? workdir.substr(code.size()) + "/" : "";
  }
  bool is_code_in_store() const { return !part_of_code().empty(); }
  std::string workdir_at_home() const {
    std::string path = request_.dir.code() + part_of_code();
    if (path.ends_with('/')) path.pop_back();
    return path;
  }

  void prepare_workdir() const {
    make_directories(request_.dir.code(), 0700);
    if (request_.earlier_attempts == 0 && !is_workdir_marked(request_.dir))
      mark_workdir(request_.dir);
    if (code_ && !is_code_in_store()) note_code(request_.dir, code_->get());
    copy_results_into_workdir(request_.starts_with, request_.dir);
  }

  // Nothing of Covey's runs in such a pod, and an ended container's files are out of anyone's
  // reach.
  void remark_on_entry_points(Strings& remarks) const {
    for (const Role& role : job_.gang.job.roles) {
      if (role.replicas == 0 || takes_agent(job_, role)) continue;
      remarks.push_back(
          format("{} runs its image's entry point, so only what it writes to a volume is kept; "
                 "pass --command with that entry point to keep all its files",
                 role.name));
    }
  }

  Format foreign_format() const {
    return job_.options.via == Via::kVolcano ? Format::kVolcano : Format::kKubeflow;
  }

  // The job as the site's operator takes it, with its secrets in the job's own Secret.
  Json foreign_object(Strings& notes) const {
    Job job = job_.written;
    job.target = {};
    job.objects.clear();
    if (job.image.empty()) job.image = job_.options.image;
    if (!job_.options.queue.empty()) job.queue = job_.options.queue;
    for_each_variable(job, [&](EnvVar& variable) {
      if (is_from_this_machine(variable))
        variable = {variable.name, job_.terms.base + "/" + secret_key_of(variable),
                    EnvSource::kSecret};
    });
    Json object = convert(job, foreign_format(), notes).back();
    claim_pod_templates(object["spec"], job_);
    object["metadata"].erase("namespace");
    object["metadata"]["labels"][kJobLabel] = job_.terms.id;
    if (object["metadata"].erase("generateName") > 0) object["metadata"]["name"] = job_.terms.base;
    if (!job_.terms.owner.empty())
      object["metadata"]["ownerReferences"].push_back(Json::parse(job_.terms.owner));
    return object;
  }

  std::string collection_of(const Json& object) const {
    return collection_path(text_in(object, {"apiVersion"}), lower(text_in(object, {"kind"})) + "s",
                           job_.terms.in_namespace);
  }

  void check_operator(KubeApi& api) const {
    Strings notes;
    const Json object = foreign_object(notes);
    try {
      api.dry_run(collection_of(object), object);
    } catch (const KubeError& error) {
      if (error.status() == 409)
        throw Error(format("{}; wait for it to end, or pass --name", error.what()),
                    kExitUnavailable);
      if (error.status() != 404 || contains(error.what(), "namespaces")) throw;
      throw Error(format("the cluster has no {} of {}; without `via`, Covey needs no operator",
                         text_in(object, {"kind"}), text_in(object, {"apiVersion"})),
                  kExitUnavailable);
    }
  }

  void hand_to_operator(KubeApi& api, ClusterObjects& on_cluster, Strings& remarks) {
    const Json object = foreign_object(remarks);
    on_cluster.foreign_uid = uid_in(api.create(collection_of(object), object));
    on_cluster.foreign_job = collection_of(object) + "/" + name_in(object);
    on_cluster.save(request_.dir);
  }

  JobRequest request_;
  PodJob job_;
  std::optional<Gang> reshaped_;                // With the roles that another operator is given.
  std::map<std::string, std::string> secrets_;  // By their keys in the job's Secret.
  SharedCluster cluster_;
  Strings ignored_;
  std::shared_ptr<Fd> code_;
};

Json KubeJob::rendered(Strings& notes) {
  const Job& job = job_.gang.job;
  if (job_.gang.launches_remotely())
    throw Error(
        "plain pods have no way to start MPI; use `covey run --on kubernetes`, or --to kubeflow");
  const bool has_namespace = !job_.terms.in_namespace.empty();
  if (!has_namespace) job_.terms.in_namespace = "default";
  job_.terms.ships_code = false;
  drop_unknown_pod_fields(job_.written, notes);
  job_.terms.id = job_.terms.base = object_name(job.name, 40);
  const Strings labels = split(job.hostname_of(job.roles.front(), 0), '.');
  job_.terms.service = labels.size() > 1 ? labels[1] : job_.terms.base;
  ask_plugins();
  PodSite site(job_);
  const Planner planner(job_.gang, site, 1);
  Json documents = Json::array();
  for (const Node& object : job.objects) documents.push_back(node_to_json(object));
  documents.push_back(service_of(job_));
  if (!planner.files().empty()) documents.push_back(config_map_of(job_, planner.files()));
  if (Json group = pod_group_object(pod_group_of(job_)); !group.is_null())
    documents.push_back(std::move(group));
  for (size_t role = 0; role < job.roles.size(); ++role) {
    for (int index = 0; index < job.roles[role].replicas; ++index)
      documents.push_back(
          Json::parse(pod_of(job_, site, planner, {role, index, 1}, 0, Attendance::kAlone).text));
  }
  for (Json& document : documents) {
    if (has_namespace) document["metadata"]["namespace"] = job_.terms.in_namespace;
  }
  notes.emplace_back(
      "nothing supervises plain pods: they start unordered, and none is restarted, timed out or "
      "stopped");
  if (job.ship_workdir || job.code)
    notes.emplace_back("the code is not shipped: it has to be in the image");
  for_each_variable(job_.written, [&](const EnvVar& variable) {
    if (is_from_this_machine(variable))
      notes.push_back(format("{} is to be key {} of a Secret {}, which you make", variable.name,
                             secret_key_of(variable), job_.terms.base));
  });
  return documents;
}

void KubeJob::carry(Supervision supervision) {
  ClusterObjects on_cluster{.selector = format("{}={}", kJobLabel, job_.terms.id),
                            .collected = job_.terms.output_is_fleeting() ? output() : "",
                            .workdir = job_.terms.keeps_files ? workdir_at_home() : ""};
  Strings remarks;
  std::optional<Delivery> delivery;
  try {
    on_cluster.kubeconfig = cluster_->config().choice.kubeconfig;
    on_cluster.context = cluster_->config().choice.context;
    on_cluster.pods = job_.path_of("pods");
    pack_code();
    prepare_workdir();
    note_left_out(request_.dir, ignored_);
    KubeApi api(cluster_, std::chrono::seconds(30));
    Installation installation(api, job_, request_.dir, on_cluster);
    if (!job_.options.via) secrets_["key"] = random_hex(32);
    installation.create_roots(secrets_);
    remarks = installation.create_companions(job_.written.objects);
    if (!job_.terms.output_is_fleeting()) note_output_volume(request_.dir, job_, on_cluster);
    if (job_.options.via) {
      hand_to_operator(api, on_cluster, remarks);
    } else {
      installation.create_network();
      remark_on_entry_points(remarks);
      std::string why_not;
      const Json pod = installation.start_supervisor(why_not);
      PodOrder order =
          order_for_supervisor(job_, request_.options.entry_point, supervision.lifecycle.state());
      if (pod.is_null()) {
        keep_pod_order(request_.dir, order, code_);
        on_cluster.is_supervised_here = true;
        on_cluster.save(request_.dir);
      } else {
        order.supervisor_pod = dump(pod);
        delivery = {std::move(order), code_};
      }
      if (!why_not.empty())
        remarks.push_back(why_not +
                          ", so this machine supervises the job, which ends if it goes away");
    }
  } catch (const Error& error) {
    KubeDeputy deputy(std::move(supervision), on_cluster);
    deputy.end_as({Phase::kFailed, Cause::kStartFailed, error.what()});
    deputy.run();
    return;
  }
  if (job_.options.via) {
    deputy_of_operator(std::move(supervision), on_cluster)->run(remarks);
  } else if (delivery) {
    deputy_of_supervisor(std::move(supervision), on_cluster, delivery)->run(remarks);
  } else {
    supervise_from_here(std::move(supervision), on_cluster, remarks);
  }
}

}  // namespace

std::unique_ptr<PreparedJob> prepare_kube_job(JobRequest request, Diagnostics& diagnostics) {
  return std::make_unique<KubeJob>(std::move(request), diagnostics);
}

void supervise_from_here(Supervision supervision, const ClusterObjects& on_cluster,
                         const Strings& remarks) {
  const JobDir dir = supervision.dir;
  FileExchange files;
  supervision.make_target = [&](EventLoop& loop, TargetListener& listener) {
    const PodOrder order = kept_pod_order(dir);
    const PodJob job = order.job();
    for (const std::string& text : remarks)
      listener.on_output(remarks_of(job.terms.earlier_attempts + 1), text + "\n");
    files = files_at_home(dir, on_cluster, {kPodOutput}, pod_workdir(job.gang.job));
    files.keep_notes_in(parent_of(dir.deputy()));
    files.hold_saves(parent_of(dir.deputy()));
    return make_pod_target(loop, listener, job,
                           {on_cluster.cluster(), "", kept_code(dir, order), files});
  };
  supervision.wind_up = [&](const State& state) {
    Troubles troubles = release_saves(files, state);
    std::ranges::move(keep_results(dir, on_cluster.collected, state), std::back_inserter(troubles));
    std::ranges::move(clear_or_note(dir, on_cluster, true), std::back_inserter(troubles));
    if (!state.verdict) troubles.clear();
    unlink(dir.deputy().c_str());
    return troubles;
  };
  supervise(std::move(supervision));
}

}  // namespace covey
