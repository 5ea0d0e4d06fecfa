#pragma once

// How orders and reports travel. Both are numbered, and kept by their sender until the other end
// has them, so a link outlasts its connections, and an agent its supervisors.

#include "base/clock.h"
#include "runtime/protocol/agent_messages.h"

namespace covey {

// How long an agent on another machine holds on without a word from a supervisor.
inline constexpr Duration kRemoteHoldTime = std::chrono::seconds(90);
// A supervisor pings it this often within that time, and gives it up after the second number of
// silent beats. The last ping may have left a beat after the last answer, and have been slow.
inline constexpr int kBeatsInHoldTime = 9;
inline constexpr int kBeatsUntilLost = 12;
// What a report is taken to cost beside its payload, in both ends' counts of unconfirmed bytes.
inline constexpr size_t kReportOverhead = 256;

// The first message of each connection.
struct Resume {
  static constexpr const char* kType = "resume";
  int generation = 0;  // Of the supervisor. An earlier one is refused.
  int attempt = 0;     // The run that it is after.
  int64_t heard = 0;   // The number of the last report that it has.
};

struct Ping {
  static constexpr const char* kType = "ping";
};

struct Confirm {
  static constexpr const char* kType = "confirm";
  int64_t heard = 0;
};

struct NumberedOrder {
  int64_t number = 0;
  int attempt = 0;
  AgentOrder order;
};

using LinkOrder = std::variant<Resume, Ping, Confirm, NumberedOrder>;

// The answer to Resume. The reports that were missed follow.
struct Hello {
  static constexpr const char* kType = "hello";
  int attempt = 0;     // Of its latest run, or 0.
  int64_t obeyed = 0;  // The number of the last order that it has.
  int pid = 0;
};

struct Pong {
  static constexpr const char* kType = "pong";
};

// From a gate, in place of Hello.
struct NoAgent {
  static constexpr const char* kType = "noAgent";
};

struct NumberedReport {
  int64_t number = 0;
  int attempt = 0;
  uint64_t offset = 0;  // Of an Output's payload in its stream.
  AgentReport report;
};

using LinkReport = std::variant<Hello, Pong, NoAgent, NumberedReport>;

// One connection. It delivers in order until it closes, and may be destroyed from its handlers.
template <typename Sent, typename Heard>
class Wire {
 public:
  using Handler = std::function<void(Heard& message, std::string_view payload)>;

  virtual ~Wire() = default;
  virtual void listen(Handler on_message, Callback on_closed) = 0;
  virtual void send(const Sent& message, std::string_view payload) = 0;
};

using WireToAgent = Wire<LinkOrder, LinkReport>;
using WireToSupervisor = Wire<LinkReport, LinkOrder>;

Json encode_link(const LinkOrder& message);
Json encode_link(const LinkReport& message);
std::optional<LinkOrder> decode_link_order(const Json& header);
std::optional<LinkReport> decode_link_report(const Json& header);

class EventLoop;
class Fd;
std::unique_ptr<WireToAgent> wire_to_agent(EventLoop& loop, Fd socket);
std::unique_ptr<WireToSupervisor> wire_to_supervisor(EventLoop& loop, Fd socket);

}  // namespace covey
