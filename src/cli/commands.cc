#include "cli/commands.h"

#include <array>

namespace covey {

std::span<const CommandEntry* const> all_commands() {
  static constexpr std::array kAll{
      &kInitCommand,     &kRunCommand,        &kSubmitCommand,   &kRerunCommand,  &kCheckCommand,
      &kPlanCommand,     &kConvertCommand,    &kLsCommand,       &kStatusCommand, &kLogsCommand,
      &kWhyCommand,      &kStacksCommand,     &kMetricsCommand,  &kAttachCommand, &kWaitCommand,
      &kCancelCommand,   &kSuspendCommand,    &kResumeCommand,   &kScaleCommand,  &kCpCommand,
      &kRmCommand,       &kUiCommand,         &kServerCommand,   &kQueueCommand,  &kScheduleCommand,
      &kTemplateCommand, &kSimulateCommand,   &kOperatorCommand, &kPoolCommand,   &kDoctorCommand,
      &kSchemaCommand,   &kCompletionCommand, &kManCommand};
  return kAll;
}

const CommandEntry* find_command(std::string_view name) {
  for (const CommandEntry* entry : all_commands()) {
    if (entry->name == name) return entry;
  }
  return nullptr;
}

}  // namespace covey
