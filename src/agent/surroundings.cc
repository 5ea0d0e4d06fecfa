// What an AgentReplica says for the record: its processes' variables, and what they use.

#include <algorithm>

#include "agent/replica.h"
#include "base/json.h"
#include "base/utf8.h"
#include "os/system.h"

namespace covey {
namespace {

constexpr size_t kLongestShownValue = 8192;

std::string masked_and_cut(std::string_view text, const Strings& secrets) {
  Masker masker(secrets);
  std::string masked(masker.feed(text));
  masked += masker.finish();
  const std::string_view start = first_characters(masked, kLongestShownValue);
  return start.size() < masked.size() ? std::string(start) + "..." : masked;
}

}  // namespace

// Not what they inherit, among which there can be secrets that nobody has declared.
void AgentReplica::report_environment() {
  constexpr size_t kBatchBytes = size_t{32} << 10U;
  std::string lines;
  for (const Child& child : children_) {
    const ProcessOrder& order = child.order();
    Json variables = Json::object();
    const auto add = [&](const std::string& name, std::string_view value) {
      if (!variables.contains(name)) append(variables, name, masked_and_cut(value, secrets_));
    };
    for (const std::string& entry : order.environment) {
      const size_t equals = entry.find('=');
      add(entry.substr(0, equals), std::string_view(entry).substr(equals + 1));
    }
    for (const std::string& name : order_.pod_variables) add(name, get_env(name).value_or(""));
    lines += dump({{"process", order.id.process},
                   {"rank", order.id.rank},
                   {"workdir", order.workdir},
                   {"env", std::move(variables)}}) +
             "\n";
    if (lines.size() < kBatchBytes && &child != &children_.back()) continue;
    const ProcessId id{order.id.attempt, order.id.role, order.id.replica, kEnvironmentStream};
    supervisor_.send(encode(AgentReport{Output{id}}), std::exchange(lines, {}));
  }
}

void AgentReplica::start_metering() {
  constexpr std::string_view kVisible = "CUDA_VISIBLE_DEVICES=";
  const Child& last = children_.back();
  const ProcessId& id = last.order().id;
  UsageMeter::Subject subject{{id.attempt, id.role, id.replica}, last.program().environment};
  subject.spared = [this] { return spared(); };
  const auto note_gpus = [&](const Strings& environment) {
    const auto entry = std::ranges::find_if(
        environment, [&](const std::string& text) { return text.starts_with(kVisible); });
    if (entry == environment.end()) return;
    if (!subject.gpus) subject.gpus.emplace();
    std::ranges::move(split(entry->substr(kVisible.size()), ','),
                      std::back_inserter(*subject.gpus));
  };
  for (const Child& child : children_) note_gpus(child.order().environment);
  if (!subject.gpus) note_gpus(subject.environment);
  meter_.emplace(loop_, supervisor_, std::move(subject));
}

}  // namespace covey
