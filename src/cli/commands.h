#pragma once

#include <span>

#include "cli/command.h"

namespace covey {

extern const CommandEntry kRunCommand;
extern const CommandEntry kCheckCommand;
extern const CommandEntry kPlanCommand;
extern const CommandEntry kConvertCommand;
extern const CommandEntry kLsCommand;
extern const CommandEntry kStatusCommand;
extern const CommandEntry kLogsCommand;
extern const CommandEntry kAttachCommand;
extern const CommandEntry kWaitCommand;
extern const CommandEntry kCancelCommand;
extern const CommandEntry kRmCommand;
extern const CommandEntry kCpCommand;
extern const CommandEntry kSubmitCommand;
extern const CommandEntry kRerunCommand;
extern const CommandEntry kScheduleCommand;
extern const CommandEntry kWhyCommand;
extern const CommandEntry kSuspendCommand;
extern const CommandEntry kResumeCommand;
extern const CommandEntry kServerCommand;
extern const CommandEntry kQueueCommand;
extern const CommandEntry kTemplateCommand;
extern const CommandEntry kSimulateCommand;
extern const CommandEntry kOperatorCommand;
extern const CommandEntry kPoolCommand;
extern const CommandEntry kStacksCommand;
extern const CommandEntry kScaleCommand;
extern const CommandEntry kMetricsCommand;
extern const CommandEntry kUiCommand;
extern const CommandEntry kInitCommand;
extern const CommandEntry kDoctorCommand;
extern const CommandEntry kSchemaCommand;
extern const CommandEntry kCompletionCommand;
extern const CommandEntry kManCommand;

// In the order of `covey --help`.
std::span<const CommandEntry* const> all_commands();
const CommandEntry* find_command(std::string_view name);

// `covey __complete WORD...`: prints what the last of them could become.
int complete_words(const Strings& words);

inline Argument job_argument(std::string* job) {
  return {"JOB", job, "An id, a unique prefix of one, a name (its newest run) or `last`", "", true};
}

inline Argument json_argument(bool* json) { return {"--json", json, "Print JSON"}; }

}  // namespace covey
