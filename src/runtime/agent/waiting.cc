// How an AgentReplica waits for other replicas, and tells those that wait for it.

#include "base/format.h"
#include "runtime/agent/replica.h"
#include "system/http/tcp.h"

namespace covey {
namespace {

// What has not come by then is left for the program itself to complain of.
constexpr Duration kHandoffPatience = std::chrono::minutes(3);

}  // namespace

bool AgentReplica::awaits_peer(size_t index) {
  const ProcessOrder& order = children_[index].order();
  if (order.handoff.awaits.empty() || !awaited_.insert(index).second) return false;
  const std::string address = fill_in_deferred(order.handoff.awaits);
  checks_.emplace_back(
      loop_,
      [address, give_up = now() + kHandoffPatience] {
        return now() > give_up || takes_connections(address);
      },
      [this] { start_next(); },
      [this, address, id = order.id] {
        supervisor_.send(Output{id, Stream::kStderr},
                         format("waiting for {} to take connections\n", address));
      });
  return true;
}

void AgentReplica::signal_when_listening(size_t index) {
  const Child& child = children_[index];
  const Handoff& handoff = child.order().handoff;
  if (handoff.signals_at.empty()) return;
  checks_.emplace_back(
      loop_, [&] { return !child.running() || is_listening(handoff.port); },
      [&, index] {
        // The kernel completes the callers' connections, so nothing has to accept them.
        HostPort address =
            parse_host_port(fill_in_deferred(handoff.signals_at)).value_or(HostPort());
        try {
          signals_.push_back(listen_tcp(address));
        } catch (const Error& error) {
          report_start_failure(index, error);
        }
      });
}

void AgentReplica::report_when_ready() {
  if (!order_.ready_port) return;
  const int port = *order_.ready_port;
  checks_.emplace_back(
      loop_, [port] { return is_listening(port); },
      [this] { report(ProcessesObserved{.is_ready = true}); },
      [this, port] {
        supervisor_.send(Output{children_.back().order().id, Stream::kStderr},
                         format("another role is waiting for this one to listen on {}\n",
                                port == 0 ? "a TCP port" : format("port {}", port)));
      });
}

}  // namespace covey
