// What a server says about itself.

#include <malloc.h>
#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "base/version.h"
#include "server/rest/api.h"
#include "server/rest/openapi.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/system.h"

// A sanitizer brings its own allocator, and this with it.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace covey {
namespace {

size_t heap_in_use() {
  if (__sanitizer_get_current_allocated_bytes != nullptr)
    return __sanitizer_get_current_allocated_bytes();
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

void get_server(ApiCall& call) {
  const Service& service = call.service;
  const ServerSettings& settings = service.settings;
  Amount used;
  for (const QueueReport& report : service.dispatcher.queues()) {
    if (report.queue.uses_this_machine()) used += report.usage.used;
  }
  call.reply(
      {{"version", version()},
       {"host", host_name()},
       {"pid", getpid()},
       {"startedAt", format_instant(service.started)},
       {"addresses", service.addresses},
       {"policy", name_of(settings.policy)},
       {"capacity", amount_json(settings.capacity)},
       {"used", amount_json(used)},
       {"enforces",
        {{"cpu", !service.control_groups.cpu.empty()},
         {"memory", !service.control_groups.memory.empty()}}},
       {"retentionSeconds", settings.retention ? Json(to_seconds(*settings.retention)) : Json()},
       {"snapshotLimit", settings.snapshot_limit},
       {"targets", driver_names()},
       {"queueTargets", call.service.dispatcher.queue_targets()},
       {"diskIsFull", !has_room(service.home)},
       {"user", call.caller.user},
       {"admin", call.caller.admin}});
}

// Prometheus's text format. The names of queues need no escaping.
class Exposition {
 public:
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    text += format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  }

  template <typename Number>
  void sample(Number value, const std::string& labels = {}) {
    text += format("{}{} {}\n", name_, labels.empty() ? "" : "{" + labels + "}", value);
  }

  void samples(const Amount& amount, const std::string& labels = {}) {
    sample(static_cast<double>(amount.cpu_millis) / 1000, labels + R"(resource="cpu")");
    sample(amount.memory_bytes, labels + R"(resource="memory")");
    sample(amount.gpus, labels + R"(resource="gpu")");
  }

  std::string text;

 private:
  std::string name_;
};

void get_metrics(ApiCall& call) {
  const Service& service = call.service;
  const std::vector<QueueReport> queues = service.dispatcher.queues();
  ServerCounts counts = service.dispatcher.counts();
  Exposition out;
  out.family("covey_jobs", "gauge", "Jobs that wait or hold resources.");
  for (const auto& [queue, usage] : queues) {
    out.sample(usage.waiting, format(R"(queue="{}",state="Queued")", queue.terms.name));
    out.sample(usage.running, format(R"(queue="{}",state="Running")", queue.terms.name));
  }
  out.family("covey_capacity", "gauge", "CPUs, bytes of memory and GPUs that jobs can have.");
  out.samples(service.settings.capacity);
  out.family("covey_allocated", "gauge", "CPUs, bytes of memory and GPUs that jobs hold.");
  for (const auto& [queue, usage] : queues)
    out.samples(usage.used, format(R"(queue="{}",)", queue.terms.name));
  out.family("covey_jobs_submitted_total", "counter", "Jobs accepted.");
  out.sample(counts.submitted);
  out.family("covey_jobs_started_total", "counter", "Jobs that have had their first start.");
  out.sample(counts.started);
  out.family("covey_jobs_wait_seconds_total", "counter", "Time that those jobs waited for it.");
  out.sample(counts.wait_seconds);
  out.family("covey_jobs_ended_total", "counter", "Jobs that have ended.");
  for (const Phase phase : {Phase::kSucceeded, Phase::kFailed, Phase::kCancelled}) {
    out.sample(counts.ended[phase], format(R"(state="{}")", name_of(phase)));
  }
  out.family("covey_preemptions_total", "counter", "Times that a job was stopped for another.");
  out.sample(counts.preempted);
  out.family("covey_scheduling_rounds_total", "counter", "Times that the server looked for work.");
  out.sample(counts.rounds);
  out.family("covey_scheduling_seconds_total", "counter", "Time spent deciding, and recording it.");
  out.sample(counts.round_seconds);
  out.family("covey_http_responses_total", "counter", "Requests answered.");
  for (const size_t digit : {2U, 4U, 5U})
    out.sample(service.answers.at(digit).load(), format(R"(code="{}xx")", digit));
  out.family("covey_disk_full", "gauge", "1 while the server refuses new work for lack of room.");
  out.sample(has_room(service.home) ? 0 : 1);
  out.family("covey_heap_bytes", "gauge", "Memory that the server has allocated and not freed.");
  out.sample(heap_in_use());
  out.family("process_start_time_seconds", "gauge", "When the server started, since 1970.");
  out.sample(to_seconds(service.started.time_since_epoch()));
  call.exchange.respond(200, "text/plain; version=0.0.4; charset=utf-8", out.text);
}

}  // namespace

// A route without a handler needs no token, and says "ok".
Routes server_routes() {
  return {{"GET", "/healthz", nullptr},
          {"GET", "/api/v1/healthz", nullptr},
          {"GET", "/metrics", get_metrics},
          {"GET", "/api/v1/metrics", get_metrics},
          {"GET", "/api/v1/server", get_server},
          {"GET", "/api/v1/openapi.json", [](ApiCall& call) { call.reply(openapi_document()); }}};
}

}  // namespace covey
