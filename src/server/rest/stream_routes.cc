// Logs and events.

#include <algorithm>

#include "base/backoff.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/logs/log_tail.h"
#include "runtime/protocol/frame.h"
#include "server/rest/api.h"
#include "system/os/system.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// Keeps proxies from closing a quiet stream, and lets a client tell quiet from gone.
constexpr Duration kHeartbeat = 15s;

enum class LogFormat : uint8_t { kText, kJson, kFrames };
constexpr auto names_of(LogFormat) { return enum_names("text", "json", "frames"); }

struct LogRequest {
  LogFilter filter;
  LogFormat form = LogFormat::kText;
  uint64_t offset = 0;
  std::optional<int> tail;
  bool follow = false;
  bool exact = false;
};

LogRequest read_log_request(const ApiCall& call) {
  LogRequest request;
  call.read_query([&](Fields& fields) {
    request.filter = {fields["role"].text(), fields["replica"].integer(0),
                      fields["rank"].integer(0), fields["attempt"].integer(1)};
    request.form = fields["format"].choice<LogFormat>().value_or(LogFormat::kText);
    const int64_t offset = parse_integer(fields["offset"].text().value_or("0")).value_or(-1);
    if (offset < 0) fields["offset"].expected("an offset that an earlier answer gave");
    request.offset = static_cast<uint64_t>(offset);
    request.tail = fields["tail"].integer(0);
    request.follow = fields["follow"].boolean().value_or(false);
    request.exact = request.form == LogFormat::kFrames;
  });
  return request;
}

class LogStream {
 public:
  LogStream(const ApiCall& call, const JobView& job, const LogRequest& request)
      : call_(call), id_(job.record.id), request_(request), reader_(job.logs(), request.filter) {
    LogPrinter::Options options{.style = request.form == LogFormat::kJson ? LogStyle::kJson
                                                                          : LogStyle::kPrefixed};
    // A client of frames keeps its own unfinished lines.
    reader_.rewind_to(request.offset, !request.exact);
    if (request.tail)
      options.lines_to_skip = seek_tail(reader_, static_cast<size_t>(*request.tail), options);
    if (request.exact) append_frame(pending_, {{"type", "start"}, {"skip", options.lines_to_skip}});
    printer_.emplace(options, [this](int, std::string_view text) { call_.exchange.send(text); });
  }

  void run() {
    constexpr std::array kTypes{"text/plain; charset=utf-8", "application/x-ndjson",
                                "application/octet-stream"};
    bool ended = has_ended();
    // Without `follow`, the answer stops where the logs stood when it began.
    Headers headers;
    if (!request_.follow)
      headers["Covey-Next-Offset"] = std::to_string(reader_.stop_at_present_end());
    call_.exchange.begin_stream(kTypes.at(static_cast<size_t>(request_.form)), headers);
    for (Backoff pause(5ms, 200ms);;) {
      const int64_t seen = call_.service.events.last_number();
      while (read_some()) {
        mark(false);
        pause.reset();
      }
      if (ended || !request_.follow) break;
      if (now() > last_mark_ + kHeartbeat) mark(false);
      if (call_.exchange.client_has_left()) return;
      const bool changed = call_.service.events.await_change_of(id_, seen, pause.next());
      if (changed || now() > last_look_ + 1s) ended = has_ended();
    }
    if (ended) printer_->finish();
    mark(ended);
    call_.exchange.end_stream();
  }

 private:
  bool has_ended() {
    last_look_ = now();
    try {
      return is_final(call_.store.load(id_).state.phase);
    } catch (const NoSuchJob&) {
      return true;
    }
  }

  bool read_some() {
    call_.confirm_caller();
    return reader_.read_some([this](const Output& source, std::string_view bytes, Instant at) {
      take(source, bytes, at);
    });
  }

  void take(const Output& source, std::string_view bytes, Instant at) {
    constexpr size_t kMostHeld = size_t{256} << 10U;
    if (!request_.exact) {
      printer_->feed(source, bytes, at);
      return;
    }
    append_frame(pending_, {{"type", "piece"}, {"source", source}, {"at", at}}, bytes);
    if (pending_.size() > kMostHeld) call_.exchange.send(std::exchange(pending_, {}));
  }

  // Says where a client that is cut off can carry on.
  void mark(bool ended) {
    last_mark_ = now();
    printer_->flush();
    const Json place{{"type", "offset"}, {"offset", reader_.position()}, {"ended", ended}};
    if (request_.exact) append_frame(pending_, place);
    if (request_.form == LogFormat::kJson) pending_ = dump(place) + "\n";
    call_.exchange.send(std::exchange(pending_, {}));
  }

  const ApiCall& call_;
  std::string id_;
  const LogRequest& request_;
  LogReader reader_;
  std::optional<LogPrinter> printer_;
  std::string pending_;
  Instant last_mark_;
  Instant last_look_;
};

void get_logs(ApiCall& call) {
  const LogRequest request = read_log_request(call);
  const JobView job = call.own_job();
  Strings roles;
  for (const RoleCharter& role : job.record.charter.roles) roles.push_back(role.name);
  if (const auto& role = request.filter.role; role && std::ranges::count(roles, *role) == 0)
    throw HttpError(400, format("the job has no role {}; {}", quote(*role), suggest(*role, roles)));
  LogStream(call, job, request).run();
}

void get_events(ApiCall& call) {
  std::string after = call.exchange.head().header("last-event-id");
  std::optional<std::string> only;
  call.read_query([&](Fields& fields) {
    after = fields["after"].text().value_or(after);
    if (fields["after"] && !parse_integer(after)) fields["after"].expected("the id of an event");
    only = fields["job"].text();
  });
  if (only) only = call.store.resolve(*only, {call.caller.user, call.caller.admin});
  EventLog& log = call.service.events;
  int64_t number = after.empty() ? log.last_number() : parse_integer(after).value_or(0);
  call.exchange.begin_stream("text/event-stream");
  call.exchange.send(format("id: {}\n\n", number));
  for (Instant last_sent = now(); !call.exchange.client_has_left();) {
    const auto events = log.await_after(number, 1s);
    call.confirm_caller();
    std::string text;
    if (!events) {
      number = log.last_number();
      text = format("id: {}\nevent: reset\ndata: {{}}\n\n", number);
    }
    for (const JobEvent& event : events.value_or(std::vector<JobEvent>())) {
      number = event.number;
      if (only.value_or(event.id) != event.id) continue;
      const Json data{{"id", event.id},
                      {"name", event.name},
                      {"state", event.state},
                      {"attempt", event.attempt},
                      {"queue", event.queue},
                      {"owner", event.owner},
                      {"time", format_instant(event.at)}};
      text += format("id: {}\nevent: job\ndata: {}\n\n", number, dump(data));
    }
    if (text.empty() && now() < last_sent + kHeartbeat) continue;
    call.exchange.send(text.empty() ? ":\n\n" : text);
    last_sent = now();
  }
}

}  // namespace

Routes stream_routes() {
  return {{"GET", "/api/v1/jobs/{job}/logs", get_logs}, {"GET", "/api/v1/events", get_events}};
}

}  // namespace covey
