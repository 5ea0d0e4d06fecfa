#include "support/jobs.h"

#include <stdexcept>

#include "base/format.h"
#include "job/formats/load.h"
#include "job/spec/validate.h"

namespace covey::testing {
namespace {

std::optional<Job> load(const std::string& text, const Params& set, Diagnostics& diagnostics) {
  return load_job({"job.yaml", text, "/project", "j"}, {set}, diagnostics);
}

Gang check(Job job, Diagnostics& diagnostics) {
  validate(job, diagnostics);
  return assemble(std::move(job), diagnostics);
}

}  // namespace

Job job_from(const std::string& text, const Params& set) {
  Diagnostics diagnostics;
  std::optional<Job> job = load(text, set, diagnostics);
  if (diagnostics.has_errors()) throw std::runtime_error(summary(diagnostics));
  return std::move(*job);
}

Gang gang_from(const std::string& text) {
  Diagnostics diagnostics;
  Gang gang = check(job_from(text), diagnostics);
  if (diagnostics.has_errors()) throw std::runtime_error(summary(diagnostics));
  return gang;
}

std::string problems_in(const std::string& text, const Params& set) {
  Diagnostics diagnostics;
  if (auto job = load(text, set, diagnostics)) check(std::move(*job), diagnostics);
  return summary(diagnostics);
}

std::string summary(const Diagnostics& diagnostics) {
  Strings lines;
  for (const auto& [severity, place, message, hint] : diagnostics.sorted()) {
    lines.push_back(format("{}{}:{} {}: {}{}", severity == Severity::kWarning ? "warning " : "",
                           place.location.line, place.location.column, place.field, message,
                           hint.empty() ? "" : " (" + hint + ")"));
  }
  return join(lines, "\n");
}

}  // namespace covey::testing
