#pragma once

// What is kept among a job's logs and is not output: its metrics, its replicas' use of resources,
// and its processes' variables.

#include <functional>

#include "job/metrics/goal_progress.h"
#include "runtime/logs/log_reader.h"

namespace covey {

// From where the metrics file has the latest value of every name.
uint64_t last_recap_in(const Fd& file);

// Those from the offset `from` on. Returns the offset at which to go on.
uint64_t each_metric_row(const LogFolder& logs, uint64_t from,
                         const std::function<void(const MetricRow&)>& visit);

LatestValues read_latest_values(const LogFolder& logs);

// By name: its `value`, `step` and `time`.
Json latest_values_json(const LogFolder& logs);

Json curves_json(const LogFolder& logs, size_t most_points);

enum class MetricFormat : uint8_t { kJson, kCsv };
constexpr auto names_of(MetricFormat) { return enum_names("json", "csv"); }

// Every reading of every process, in bounded memory.
void export_metrics(const LogFolder& logs, MetricFormat form,
                    const std::function<void(std::string_view)>& write);

// The curves of one replica over its attempts up to `last.attempt`. Their steps are seconds since
// 1970.
Json usage_json(const LogFolder& logs, ProcessId last, size_t most_points);

// The processes of one attempt of a replica.
Json environment_json(const LogFolder& logs, ProcessId replica);
// The `python` and `packages` that it last told of. Null if it ran no Python.
Json python_json(const LogFolder& logs, ProcessId replica);

}  // namespace covey
