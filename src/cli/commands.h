#pragma once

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

inline Argument job_argument(std::string* job) {
  return {"JOB", job, "An id, a unique prefix of one, a name (its newest run) or `last`", "", true};
}

inline Argument json_argument(bool* json) { return {"--json", json, "Print JSON"}; }

}  // namespace covey
