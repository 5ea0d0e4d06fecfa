#include "runtime/link/remote_agent.h"

#include <netdb.h>
#include <csignal>
#include "base/error.h"
#include "base/json.h"
#include "runtime/agent/agent.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {

COVEY_JSON_MEMBERS(RemoteAgent, name, hold_time, awaited_host)

namespace {

// A name that never comes is left for the job's own program to complain of.
void await_host(const std::string& host) {
  const Instant give_up = now() + std::chrono::seconds(45);
  Backoff pause(std::chrono::milliseconds(10), std::chrono::seconds(5), 1.125);
  for (; !host.empty() && now() < give_up; pause.sleep()) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &found) == 0) {
      freeaddrinfo(found);
      return;
    }
  }
}

}  // namespace

AgentDialer dialer_through_gate(EventLoop& loop, const Mailbox& mailbox, Dial dial,
                                RemoteAgent agent) {
  return [&loop, &mailbox, dial = std::move(dial), agent = std::move(agent)](
             bool may_create, std::function<void(Dialled)> done) {
    mailbox.in_background([&loop, dial, agent, may_create, done = std::move(done)]() -> Callback {
      try {
        const auto socket = std::make_shared<Fd>(dial());
        send_frame(socket->get(), {{"type", "agent"}, {"agent", agent}, {"mayCreate", may_create}});
        return [&loop, done, socket] { done({wire_to_agent(loop, std::move(*socket))}); };
      } catch (const Error& error) {
        return [done, problem = std::string(error.what())] { done({nullptr, problem}); };
      }
    });
  };
}

int serve_agent(Fd visitor, const Json& request) {
  const auto agent = request.at("agent").get<RemoteAgent>();
  const std::string address = "@covey/agent/" + agent.name;
  const bool may_create = request.value("mayCreate", false);
  if (may_create) await_host(agent.awaited_host);
  Fd listener = may_create ? try_listen(address) : Fd();
  if (!listener) {
    if (const Fd holder = try_connect(address)) {
      send_descriptors(holder.get(), {visitor.get()});
    } else if (!may_create) {
      send_frame(visitor.get(), encode_link(LinkReport(NoAgent{})));
      read_pieces(visitor.get(), [](std::string_view) {});
    }
    return kExitSuccess;
  }
  adopt_orphans();
  // A fork, since this process has the tunnel's thread, and so could not enter a namespace.
  const ExitStatus status = wait_relaying({SIGTERM}, [&] {
    return fork_agent_process("covey-agent", std::move(visitor),
                              {{agent.hold_time, true}, std::move(listener)});
  });
  if (has_children()) kill_descendants();
  return status.code == kExitUnavailable ? kExitUnavailable : kExitSuccess;
}

}  // namespace covey
