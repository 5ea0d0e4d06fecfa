#include "cli/outcome.h"

#include <array>
#include <ctime>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/group_view.h"
#include "cli/jobs.h"
#include "cli/terminal.h"
#include "system/os/file.h"

namespace covey {
namespace {

Style style_of(Phase phase) {
  if (phase == Phase::kSucceeded) return Style::kGreen;
  if (phase == Phase::kFailed) return Style::kRed;
  return phase == Phase::kRunning ? Style::kCyan : Style::kYellow;
}

std::string logs_command(const Json& job, const Json& failure) {
  std::string command = "covey logs " + shown(job, "id");
  // A rank that a launcher started writes to the launcher's log.
  const bool has_own_log = !failure["rank"].is_null() && !failure.value("underLauncher", false);
  command += !has_own_log ? format(" --role {} --replica {}", shown(failure, "role"),
                                   shown(failure, "replica"))
                          : " --rank " + shown(failure, "rank");
  return job["attempt"] > 1 ? command + " --attempt " + shown(failure, "attempt") : command;
}

}  // namespace

std::string styled_phase(Phase phase, bool colour) {
  return styled(name_of(phase), style_of(phase), colour);
}

std::string shown(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return {};
  if (!found->is_string()) return dump(*found);
  Strings lines = split(found->get_ref<const std::string&>(), '\n');
  for (std::string& line : lines) line = printable(line);
  return join(lines, "\n");
}

std::string shown_metric(const Json& latest) {
  const Json& value = latest["value"];
  return value.is_number() ? format("{:.6g}", value.get<double>()) : shown(latest, "value");
}

std::string local_time(const std::string& rfc3339) {
  std::tm time{};
  if (strptime(rfc3339.c_str(), "%Y-%m-%dT%H:%M:%S", &time) == nullptr) return rfc3339;
  const std::time_t seconds = timegm(&time);
  localtime_r(&seconds, &time);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", &time)};
}

std::string styled_state(const Json& job, bool colour) {
  const std::string cause = shown(job, "cause");
  const std::string note = job.value("diverged", false)             ? " (diverged)"
                           : cause == name_of(Cause::kStoppedEarly) ? " (stopped early)"
                           : cause == name_of(Cause::kSkipped)      ? " (skipped)"
                                                                    : "";
  return styled_phase(phase_of(job), colour) + note;
}

std::string elapsed_of(const Json& job) {
  const std::chrono::duration<double> elapsed(job.value("elapsedSeconds", 0.0));
  return format_elapsed(std::chrono::duration_cast<Duration>(elapsed));
}

std::string format_pairs(const Json& object) {
  Strings pairs;
  for (const auto& item : object.items())
    pairs.push_back(printable(item.key() + "=" + item.value().get<std::string>()));
  return join(pairs, " ");
}

std::string format_amount(const Json& amount, const char* if_none, bool with_zeros) {
  const auto counts = [&](const char* key) {
    return amount.at(key).is_number() && (with_zeros || amount.at(key) > 0);
  };
  Strings parts;
  if (counts("cpu")) parts.push_back("cpu=" + shown(amount, "cpu"));
  if (counts("memory"))
    parts.push_back("memory=" +
                    replace_all(replace_all(format_size(amount["memory"]), "iB", "i"), " ", ""));
  if (counts("gpu")) parts.push_back("gpu=" + shown(amount, "gpu"));
  return parts.empty() ? if_none : join(parts, ",");
}

std::string format_diagnosis(const Json& failure) {
  const std::string advice = shown(failure, "advice");
  std::string next = advice.empty() ? "" : format("Next: {}.\n", advice);
  if (!failure.contains("who")) return next;
  std::string text;
  const std::string host = shown(failure, "host");
  const std::string who = shown(failure, "who") + (host.empty() ? "" : " on " + host);
  const bool has_stacks = failure.value("linesAreStacks", false);
  if (!failure["lines"].empty()) {
    text = format("{} {}:\n", has_stacks ? "Stacks, with the blame on" : "Last lines of", who);
  } else if (!host.empty()) {
    text = format("It was on {}.\n", host);
  }
  for (const Json& line : failure["lines"])
    text += "  | " + printable(line.get<std::string>()) + "\n";
  for (const Json& peers :
       failure["cause"] == "stalled" ? Json() : failure.value("peers", Json())) {
    text += format("Also {}: {}\n", printable(list_of(peers["who"], peers["count"])),
                   shown(peers, "symptom"));
  }
  if (failure.value("unclear", false)) {
    text +=
        failure["cause"] == "stalled"
            ? "It is unclear which process is to blame: no single one stands out.\n"
            : "It is unclear what went wrong first: this process only lost touch with another.\n";
  }
  return text + next;
}

std::string closing_message(const Json& job, bool colour) {
  const Phase phase = phase_of(job);
  const std::string verb = phase == Phase::kCancelled ? "was cancelled" : lower(name_of(phase));
  std::string text = format("{} ({}) {}", shown(job, "name"), shown(job, "id"),
                            styled(verb, style_of(phase), colour));
  text += job["attempt"] == 0 ? " before it started" : " after " + elapsed_of(job);
  if (job["attempt"] > 1) text += format(" and {} attempts", shown(job, "attempt"));
  if (const std::string reason = shown(job, "reason"); !reason.empty()) text += ": " + reason;
  if (job.contains("kind")) {
    const std::string advice = group_advice(job);
    return advice.empty() ? text : text + "\n" + advice;
  }
  const Json& blamed = job["failure"].is_null() ? job : job["failure"];
  if (const std::string lines = format_diagnosis(blamed); !lines.empty()) {
    text += "\n" + std::string(trim(lines));
    if (!blamed.value("lines", Json()).empty())
      text += "\nAll of its output: " + logs_command(job, job["failure"]);
  }
  if (!list_directory(job["output"]).empty()) text += "\nOutput is in " + shown(job, "output");
  return text;
}

void announce_submitted(const Json& answer, bool json) {
  const std::string name = shown(answer, "name");
  const std::string id = shown(answer, "id");
  const std::string group = shown(answer, "group");
  if (answer.contains("cron")) {
    print_remark(format("scheduled {} ({}); {}, and `covey schedule list` shows it", name, id,
                        answer["paused"] == true
                            ? "it is paused"
                            : "it runs first at " + local_time(shown(answer, "nextRunAt"))));
  } else if (group.empty() || answer.contains("steps")) {
    print_remark(format("submitted {0} ({1}) to queue {2}; `covey attach {1}` follows it", name, id,
                        shown(answer, "queue")));
  } else {
    print_remark(format("submitted {} to queue {} as {}; `covey metrics {}` compares them",
                        counted(answer.value("planned", std::ssize(answer.at("ids"))), "job"),
                        shown(answer, "queue"), group, group));
  }
  if (json) {
    print_json(answer);
  } else {
    print_data(join(answer.at("ids").get<Strings>(), "\n") + "\n");
  }
}

int exit_code_for(const Json& job) {
  return phase_of(job) == Phase::kSucceeded ? kExitSuccess : kExitJobFailed;
}

}  // namespace covey
