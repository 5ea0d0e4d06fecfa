#include "targets/kubernetes/pods/conventions.h"

#include <array>

#include "base/json.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {
namespace {

constexpr unsigned kSelects = PodMark::kLabel | PodMark::kSelector;
constexpr unsigned kBoth = PodMark::kLabel | PodMark::kAnnotation;

// In each list, the first selects all of a job's pods.
constexpr auto kKubeflowMarks = std::to_array<PodMark>({
    {"training.kubeflow.org/job-name", "$job", kSelects},
    {"training.kubeflow.org/operator-name", "$controller", kSelects},
    {"training.kubeflow.org/replica-type", "$role", kSelects},
    {"training.kubeflow.org/replica-index", "$workerIndex"},
    {"training.kubeflow.org/job-role", "$master"},
});
constexpr auto kMpiOperatorMarks = std::to_array<PodMark>({
    {"training.kubeflow.org/job-name", "$job", kSelects},
    {"training.kubeflow.org/job-role", "$role", kSelects},
    {"training.kubeflow.org/operator-name", "mpi-operator", kSelects},
    {"training.kubeflow.org/replica-index", "$workerIndex"},
});
constexpr auto kJobSetMarks = std::to_array<PodMark>({
    {"jobset.sigs.k8s.io/jobset-name", "$job", kSelects | kBoth},
    {"jobset.sigs.k8s.io/replicatedjob-name", "$role", kSelects | kBoth},
    {"jobset.sigs.k8s.io/job-index", "0", kBoth},
    {"batch.kubernetes.io/job-completion-index", "$index", kBoth},
});
constexpr auto kVolcanoMarks = std::to_array<PodMark>({
    {"volcano.sh/job-name", "$job", kSelects | kBoth},
    {"volcano.sh/task-spec", "$role", kSelects | kBoth},
    {"volcano.sh/task-index", "$index", kBoth},
    {"volcano.sh/queue-name", "$queue", kBoth},
    {"volcano.sh/job-namespace", "$namespace"},
    {"volcano.sh/job-version", "$retries", PodMark::kAnnotation},
    {"volcano.sh/job-retry-count", "$retries", PodMark::kAnnotation},
    {"volcano.sh/template-uid", "$task", PodMark::kAnnotation},
});
constexpr auto kCoveyJobMarks = std::to_array<PodMark>({
    {"covey.dev/job-name", "$job", kSelects},
    {"covey.dev/replica-type", "$roleLabel", kSelects},
    {"covey.dev/replica-index", "$index"},
});
constexpr auto kSupervisedMarks = std::to_array<PodMark>({
    {kJobLabel, "$job", kSelects},
    {kRoleLabel, "$roleLabel", kSelects},
    {kReplicaLabel, "$index"},
    {kAttemptLabel, "$attempt"},
    {kRoundLabel, "$round"},
});

// In the order of Family.
constexpr auto kConventions = std::to_array<Conventions>({
    {.marks = kKubeflowMarks, .wired = Wired::kContainers, .has_service_per_pod = true},
    {.marks = kKubeflowMarks},
    {.marks = kMpiOperatorMarks},
    {.marks = kJobSetMarks,
     .cleans_running_pods = true,
     .mpi_config = "-mpi-hostfile",
     .mpi_keys = "-mpi-ssh-auth"},
    {.marks = kVolcanoMarks,
     .wired = Wired::kInitContainersToo,
     .usual_restart_policy = "OnFailure",
     .cleans_running_pods = true},
    {.marks = kCoveyJobMarks,
     .wired = Wired::kInitContainersToo,
     .is_native = true,
     .cleans_running_pods = true},
    {.marks = kSupervisedMarks, .is_native = true},
});

}  // namespace

const Conventions& conventions_of(Family family) {
  return kConventions.at(static_cast<size_t>(family));
}

Json marks_of(const Conventions& conventions, const MarkValues& values, PodMark::Use use) {
  Json marks = Json::object();
  for (const PodMark& mark : conventions.marks) {
    if ((mark.uses & use) == 0) continue;
    const std::string value = mark.value;
    if (!value.starts_with('$')) {
      marks[mark.key] = value;
    } else if (const auto found = values.find(value.substr(1)); found != values.end()) {
      marks[mark.key] = found->second;
    }
  }
  return marks;
}

}  // namespace covey
