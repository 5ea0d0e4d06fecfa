#include "job/formats/batch/readers.h"

#include <algorithm>

#include "base/format.h"
#include "base/sha256.h"
#include "job/formats/batch/job_controller.h"
#include "job/formats/batch/job_set_policies.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

constexpr int kMostJobsInSet = 1000;

std::string group_of(const Field& replicated_job) {
  return replicated_job["groupName"].text().value_or("default");
}

int jobs_of(const Field& replicated_job) {
  return replicated_job["replicas"].integer(0, kMostJobsInSet).value_or(1);
}

int64_t completions_of(const Field& replicated_job) {
  return yaml_integer(replicated_job["template"]["spec"]["completions"].node().text).value_or(1);
}

void warn_of_exclusive_placement(const Field& object) {
  const Field key =
      object["metadata"]["annotations"]["alpha.jobset.sigs.k8s.io/exclusive-topology"];
  if (key) key.warning("has no effect: Covey does not give a Job a domain to itself");
}

class JobSetReader {
 public:
  JobSetReader(Fields& spec, Job& job)
      : job_(job),
        name_(dns_label(job.name)),
        list_(spec.required("replicatedJobs")),
        policies_(spec, JobSetPolicies::Use::kByItself) {
    spec.accept({"suspend", "managedBy", "ttlSecondsAfterFinished"});
    Fields network(spec["network"], kLenient);
    network.accept({"publishNotReadyAddresses"});
    subdomain_ = network["subdomain"].text().value_or(name_);
    has_host_names_ = network["enableDNSHostnames"].boolean().value_or(true);
    if (const Field coordinator = spec["coordinator"]) read_coordinator(coordinator);
  }

  void read() {
    job_.where.record("roles", list_.place());
    if (!count_jobs()) return;
    std::vector<Field> specs;
    for (const Field& item : list_.items()) {
      Fields fields(item, kLenient);
      fields.accept({"groupName", "replicas", "dependsOn"});
      const std::string name = fields.required("name").text().value_or("worker");
      warn_of_exclusive_placement(fields.required("template"));
      const Field spec = fields["template"]["spec"];
      Strings roles;
      for (int index = 0; index < jobs_of(item); ++index) {
        // Covey's own limit on processes comes too late to keep their rules out of memory.
        if (pods_ > kMaxProcesses) break;
        Role& role = add_role(job_, jobs_of(item) == 1 ? name : format("{}-{}", name, index), item,
                              fields["replicas"], 1);
        read_controlled_pods(spec, place_of(item, name, index), job_, role);
        policies_.read_deadline(spec["activeDeadlineSeconds"], jobs_ == 1, job_);
        pods_ += role.replicas;
        roles.push_back(role.name);
        specs.push_back(spec);
      }
      policies_.add(item, std::move(roles));
    }
    policies_.apply_to(job_);
    for (size_t i = 0; i < specs.size(); ++i)
      read_index_success(specs[i]["successPolicy"], job_, job_.roles[i]);
  }

 private:
  void read_coordinator(const Field& field) {
    Fields fields(field, kLenient);
    const std::string name = fields.required("replicatedJob").text().value_or("");
    const int job_index = fields["jobIndex"].integer(0).value_or(0);
    const int pod_index = fields["podIndex"].integer(0).value_or(0);
    const bool exists = std::ranges::any_of(list_.items(), [&](const Field& item) {
      return item["name"].node().text == name && job_index < jobs_of(item) &&
             pod_index < completions_of(item);
    });
    if (!exists) {
      field.error(format("there is no pod {} in Job {} of a replicated job {}", pod_index,
                         job_index, quote(name)));
    }
    coordinator_ = format("{}-{}-{}-{}.{}", name_, name, job_index, pod_index, subdomain_);
  }

  // False if they are too many.
  bool count_jobs() {
    size_t weight = 0;
    for (const Field& item : list_.items()) {
      jobs_ += jobs_of(item);
      groups_[group_of(item)].size += jobs_of(item);
      weight += static_cast<size_t>(jobs_of(item)) * weight_of(item.node());
    }
    if (jobs_ > kMostJobsInSet) {
      list_.error("make more than the limit of 1,000 Jobs", "give each Job more pods instead");
    } else if (weight > kMaxExpandedBytes) {
      list_.error("with a copy for each Job, these are past the limit of 32 MiB",
                  "give each Job more pods instead");
    }
    return jobs_ <= kMostJobsInSet && weight <= kMaxExpandedBytes;
  }

  BatchJobPlace place_of(const Field& item, const std::string& name, int index) {
    BatchJobPlace place{.name = format("{}-{}-{}", name_, dns_label(name), index),
                        .subdomain = has_host_names_ ? subdomain_ : "",
                        .is_indexed_by_default = true,
                        .on_failure = policies_.on_failure_of(name)};
    const auto mark = [&](const char* key, const auto& value) {
      place.marks[format("jobset.sigs.k8s.io/{}", key)] = format("{}", value);
    };
    Group& group = groups_[group_of(item)];
    mark("jobset-name", name_);
    mark("replicatedjob-name", name);
    mark("replicatedjob-replicas", jobs_of(item));
    mark("job-index", index);
    mark("global-replicas", jobs_);
    mark("job-global-index", job_.roles.size() - 1);
    mark("group-name", group_of(item));
    mark("group-replicas", group.size);
    mark("job-group-index", group.next++);
    mark("job-key", sha256_of(job_.cluster_namespace() + "/" + place.name).substr(0, 40));
    if (!coordinator_.empty()) mark("coordinator", coordinator_);
    return place;
  }

  struct Group {
    int64_t size = 0;
    int next = 0;
  };

  Job& job_;
  std::string name_;
  Field list_;
  JobSetPolicies policies_;
  std::string subdomain_;
  bool has_host_names_ = true;
  std::string coordinator_;
  int64_t jobs_ = 0;
  int64_t pods_ = 0;
  std::map<std::string, Group> groups_;
};

}  // namespace

Job read_batch_job(const Field& root) {
  Fields top(root, kLenient);
  Job job = start_batch_import(top);
  const Field spec = top.required("spec");
  Role& role = add_role(job, "worker", spec, spec["parallelism"], 1);
  read_controlled_pods(spec, {.name = dns_label(job.name)}, job, role);
  job.timeout = read_seconds(spec["activeDeadlineSeconds"]);
  read_index_success(spec["successPolicy"], job, role);
  return job;
}

Job read_job_set(const Field& root) {
  Fields top(root, kLenient);
  Job job = start_batch_import(top);
  warn_of_exclusive_placement(root);
  Fields spec(top.required("spec"), kLenient);
  JobSetReader(spec, job).read();
  // The cause has been reported, and a job with no role would get two more errors.
  if (job.roles.empty() && root.diagnostics().has_errors()) job.roles.push_back({.name = "worker"});
  return job;
}

}  // namespace covey
