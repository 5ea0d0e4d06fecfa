#include "targets/kubernetes/operator/last_words.h"

#include "base/format.h"
#include "base/json.h"
#include "core/diagnosis/symptoms.h"
#include "runtime/agent/last_lines.h"
#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"

namespace covey {
namespace {

size_t last_traceback_in(std::string_view output) {
  return std::min(output.rfind("Traceback (most recent call last):"), output.size());
}

// torchrun's exception is a report of more lines than usually follow a traceback.
std::optional<Raised> raised_last(std::string_view output) {
  const std::string_view last = output.substr(last_traceback_in(output));
  if (contains(last, ".ChildFailedError:")) return Raised{"ChildFailedError", std::string(last)};
  return traceback_in(output);
}

// Before its own report, torchrun has passed on what the rank said.
std::optional<Raised> raised_by_rank(std::string_view output, int rank) {
  const std::string prefix = format("[rank{}]:", rank);
  Strings own;
  for (std::string& line : split(output, '\n')) {
    if (line.starts_with(prefix)) own.push_back(std::move(line));
  }
  if (!own.empty()) return traceback_in(join(own, "\n"));
  // Until a rank has joined the others, its lines have no prefix.
  if (contains(output, "\n[rank")) return std::nullopt;
  return traceback_in(output.substr(0, last_traceback_in(output)));
}

}  // namespace

Failure diagnosed_by(std::string_view output, Failure failure) {
  const int exit_code = failure.exit_code;
  LastLines last;
  last.add(output);
  failure.lines = last.lines();
  diagnose(failure, exit_code == 1 ? raised_last(output) : std::nullopt);
  if (failure.inner_rank && failure.exit_code == 1) {
    if (const auto raised = raised_by_rank(output, *failure.inner_rank)) diagnose(failure, raised);
  }
  const bool is_telling = failure.symptom != Symptom::kNone || failure.guilt == Guilt::kVictim ||
                          failure.cause == Cause::kOutOfMemory;
  if (is_telling) failure.advice = advice_on(failure);
  failure.lines.clear();
  // Restart policies go by the container's code, and not by that of a rank inside it.
  if (failure.shell_code() != exit_code && failure.detail.empty()) {
    failure.detail = describe(failure).substr(culprit_in(failure).size() + 1);
    failure.cause = Cause::kExit;
  }
  failure.exit_code = exit_code;
  failure.signal = 0;
  return failure;
}

std::string last_words_in(const SharedCluster& cluster, const std::string& pod_path,
                          const std::string& container) {
  std::string output;
  try {
    // With no patience: a job's restart must not wait for a node that has gone quiet.
    KubeApi api(cluster, {});
    const bool runs_again =
        value_at(status_of_container(api.get(pod_path), container), {"state"}).contains("running");
    api.stream(format("{}/log?container={}&previous={}&tailLines=400&limitBytes=1000000&timeout=5s",
                      pod_path, url_encode(container), runs_again),
               std::chrono::seconds(5), [&](std::string_view bytes) { output += bytes; });
  } catch (const Error&) {
    output.clear();
  }
  return output;
}

}  // namespace covey
