#include "runtime/link/alone.h"

#include <unistd.h>

#include <csignal>

#include "base/json.h"
#include "base/overloaded.h"
#include "runtime/agent/agent.h"
#include "runtime/logs/log_printer.h"
#include "runtime/protocol/channel.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {

int run_replica_alone(const LaunchReplica& launch) {
  Fd ours = fork_agent_process("covey-agent").second;

  EventLoop loop;
  Countdown grace(loop);
  const Outlet errors{STDERR_FILENO};
  LogPrinter printer({Outlet{STDOUT_FILENO}, errors, errors},
                     [](int fd, std::string_view text) { write_all(fd, text); });
  std::optional<int> code;
  std::optional<Channel> agent;
  const auto stop_with = [&](int exit_code) {
    if (!code) code = exit_code;
    agent->send(encode(AgentOrder{Terminate{}}));
  };
  const auto hear = [&](const Json& header, std::string_view payload) {
    std::visit(
        Overloaded{[](const ProcessesStarted&) {},
                   [&](const Output& output) { printer.feed(output, payload, now()); },
                   [&](const ProcessesSucceeded&) { stop_with(kExitSuccess); },
                   [](const ProcessesObserved&) {}, [](const Findings&) {}, [](const Idle&) {},
                   [&](const ProcessFailed& failed) {
                     if (code) return;
                     write_all(STDERR_FILENO, "covey: " + describe(failed.failure) + "\n");
                     stop_with(std::max(failed.failure.shell_code(), 1));
                     grace.set(std::chrono::seconds(10),
                               [&] { agent->send(encode(AgentOrder{Kill{}})); });
                   }},
        decode_report(header).value_or(ProcessesStarted{}));
    printer.flush();
  };
  agent.emplace(loop, std::move(ours), hear, [&] { loop.stop(); });
  const SignalWatch signals(loop, {SIGTERM}, [&](int, int) { stop_with(128 + SIGTERM); });
  agent->send(encode(AgentOrder{launch}));
  loop.run();
  printer.finish();
  return code.value_or(kExitFault);
}

}  // namespace covey
