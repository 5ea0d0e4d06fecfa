#include "exercise.h"

#include <stdexcept>

#include "base/error.h"
#include "base/json.h"
#include "job/formats/convert/convert.h"
#include "job/formats/load.h"
#include "job/formats/pipeline.h"
#include "job/formats/yaml_writer.h"
#include "job/frameworks/planner.h"
#include "job/spec/validate.h"
#include "support/fake_site.h"

namespace covey::testing {
namespace {

// Some plans are quadratic in this, and a fuzzer would mistake that for a hang.
constexpr int kMostProcessesPlanned = 64;

std::string rendered(const Diagnostics& diagnostics) {
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics.sorted()) text += render(diagnostic, false);
  return text;
}

// Empty if the job is not valid.
std::string plan_of(const Job& job, Diagnostics& diagnostics) {
  validate(job, diagnostics);
  const Gang gang = assemble(job, diagnostics);
  if (diagnostics.has_errors()) return {};
  int64_t processes = 0;
  for (const Role& role : gang.job.roles)
    processes += int64_t{role.replicas} * role.process_count();
  if (processes > kMostProcessesPlanned) return "large";
  FakeSite site = FakeSite::one_machine();
  const Planner planner(gang, site, 1);
  std::string plan = "plan\n";
  for (const Role& role : gang.job.roles) {
    for (int replica = 0; replica < role.replicas; ++replica) {
      for (const ProcessPlan& process : planner.plan(role, replica, 1).processes) {
        plan += dump(process_to_json(role, replica, "", process)) + "\n";
      }
    }
  }
  return plan;
}

void exercise_job(const Job& job, Diagnostics& diagnostics) {
  read_steps(job, [&](const PipelineStep&, const Job& step, const Params&, Diagnostics& found) {
    exercise_job(step, found);
    diagnostics.absorb(found);
    return true;
  });
  const std::string plan = job.steps.empty() ? plan_of(job, diagnostics) : "";
  if (plan.empty()) return;
  Strings notes;
  const std::string native = write_yaml(convert(job, Format::kCovey, notes).back());
  Diagnostics again;
  const auto copy = load_job({"copy.yaml", native, job.directory, "j"}, {}, again);
  const std::string plan_of_copy = copy ? plan_of(*copy, again) : "";
  if (plan_of_copy != plan) {
    throw std::logic_error("the plan changes through:\n" + native + rendered(again) + plan +
                           plan_of_copy);
  }
  for (const Format format : {Format::kKubeflow, Format::kVolcano, Format::kSubmarine}) {
    try {
      write_yaml(convert(job, format, notes));
    } catch (const Error& refusal) {
      notes.emplace_back(refusal.what());
    }
  }
}

}  // namespace

void exercise_readers(const std::string& name, std::string_view bytes) {
  const Input input{name, std::string(bytes), "/nonexistent", "j"};
  LoadOptions options;
  options.envsubst = [](const std::string& variable) {
    return variable == "COUNT" ? std::optional<std::string>("2") : std::nullopt;
  };
  Diagnostics diagnostics;
  for (LoadedJob& loaded : load_jobs(input, options, diagnostics)) {
    exercise_job(loaded.job, loaded.diagnostics);
    diagnostics.absorb(loaded.diagnostics);
  }
  rendered(diagnostics);
}

}  // namespace covey::testing
