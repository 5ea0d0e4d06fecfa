#pragma once

// Volcano's kinds that make jobs, or that jobs are made from.

#include <array>
#include <string_view>

namespace covey {

inline constexpr std::string_view kVolcanoBatch = "batch.volcano.sh/v1alpha1";
inline constexpr std::string_view kVolcanoFlow = "flow.volcano.sh/v1alpha1";

// On a JobFlow's jobs, as both a label and an annotation: NAMESPACE.NAME.
inline constexpr const char* kMadeByFlow = "volcano.sh/createdByJobFlow";
inline constexpr const char* kMadeByTemplate = "volcano.sh/createdByJobTemplate";
// An annotation on a CronJob's jobs.
inline constexpr const char* kScheduledFor = "volcano.sh/cronjob-scheduled-timestamp";

struct WorkflowKind {
  std::string_view name;  // For --kinds.
  std::string_view kind;
  std::string_view api_version;
  std::string_view plural;
};

inline constexpr WorkflowKind kJobFlowKind{"JobFlow", "JobFlow", kVolcanoFlow, "jobflows"};
inline constexpr WorkflowKind kJobTemplateKind{"JobFlow", "JobTemplate", kVolcanoFlow,
                                               "jobtemplates"};
inline constexpr WorkflowKind kCronJobKind{"VolcanoCronJob", "CronJob", kVolcanoBatch, "cronjobs"};
inline constexpr std::array kWorkflowKinds{&kJobFlowKind, &kJobTemplateKind, &kCronJobKind};

}  // namespace covey
