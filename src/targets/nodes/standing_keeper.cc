#include "targets/nodes/standing_keeper.h"

#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "base/json.h"
#include "runtime/link/gate.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/host/gpus.h"

namespace covey {

COVEY_JSON_MEMBERS(StandingOrder, key, hold_time, gpus, holder)

namespace {

std::string watchdog_of(const NodeDir& dir) { return "@covey/watchdog/" + dir.name(); }

Json ask_watchdog(const NodeDir& dir, const Json& request) {
  const Fd watchdog = try_connect(watchdog_of(dir));
  if (!watchdog || !is_own_user(watchdog)) throw Error("the keeper has no watchdog");
  send_frame(watchdog.get(), request);
  return read_frame(watchdog.get());
}

int serve_standing(const NodeDir& dir, pid_t keeper, const Fd& visitor, const Json& request) {
  if (request.at("type") == "beat") {
    send_frame(visitor.get(), ask_watchdog(dir, request));
    return kExitSuccess;
  }
  if (request.at("type") == "dismiss") {
    if (request.at("clears") == true) dir.remove(request.at("isOwner"));
    return kExitUnavailable;
  }
  // It outlasts the supervisor's links, since its files are still to be collected.
  hold_claims(visitor, keeper, [&](size_t count, const Strings&) -> Strings {
    return ask_watchdog(dir, {{"type", "gpus"}, {"count", count}}).at("gpus");
  });
  return kExitSuccess;
}

class Watchdog {
 public:
  explicit Watchdog(StandingOrder order) : order_(std::move(order)) {}

  const Strings& claim_gpus(size_t count) {
    if (count <= gpus_.size()) return gpus_;
    for (std::string& gpu : claims_.claim_free(count - gpus_.size(), order_.holder))
      gpus_.push_back(std::move(gpu));
    return gpus_;
  }
  std::vector<int> descriptors() const { return claims_.descriptors(); }

  // `gate` and `starter` are closed when those have gone.
  void watch(const Fd& listener, const Fd& gate, const Fd& starter) {
    std::array<pollfd, 3> wanted{
        {{listener.get(), POLLIN, 0}, {gate.get(), POLLIN, 0}, {starter.get(), POLLIN, 0}}};
    const auto beat = std::chrono::ceil<std::chrono::milliseconds>(order_.hold_time / 20);
    for (last_beat_ = now(); now() < last_beat_ + order_.hold_time && !stopper_;) {
      poll(wanted.data(), wanted.size(), static_cast<int>(beat.count()));
      if (wanted[1].revents != 0) break;
      if (wanted[2].fd >= 0) last_beat_ = now();
      if (wanted[2].revents != 0) wanted[2].fd = -1;
      if (wanted[0].revents != 0) serve(accept_own_user(listener.get()));
    }
    kill_descendants();
  }

 private:
  void serve(Fd caller) {
    try {
      if (!caller) return;
      const Json request = read_frame(caller.get());
      if (request.at("type") == "stop") {
        stopper_ = std::move(caller);
        return;
      }
      if (request.at("type") == "beat") last_beat_ = now();
      const size_t count = request.value("count", size_t{0});
      Strings gpus = claim_gpus(count);
      gpus.resize(std::min(count, gpus.size()));
      send_frame(caller.get(), {{"gpus", gpus}});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it only looked.
    }
  }

  StandingOrder order_;
  GpuClaims claims_;
  Strings gpus_;
  Instant last_beat_;
  Fd stopper_;  // It waits for this process to end.
};

}  // namespace

std::pair<KeeperReport, Fd> start_standing_keeper(const NodeDir& dir, const StandingOrder& order) {
  Fd listener = try_listen(watchdog_of(dir));
  if (!listener) throw Error("it is the same machine as another host of the list");
  HostPort address;
  std::vector<Fd> gates = listen_tcp(address);
  Watchdog watchdog(order);
  KeeperReport report = report_on_node(address.port);
  report.gpus = watchdog.claim_gpus(static_cast<size_t>(order.gpus));
  report.has_rocm = has_rocm();
  Pipe starter = make_pipe();
  std::vector<int> of_gate;
  for (const Fd& gate : gates) of_gate.push_back(gate.get());
  std::vector<int> kept = watchdog.descriptors();
  kept.insert(kept.end(), of_gate.begin(), of_gate.end());
  kept.insert(kept.end(), {listener.get(), starter.reader.get()});
  fork_process("covey-watchdog", kept, [&] {
    setsid();
    adopt_orphans();
    std::pair<Fd, Fd> life = make_socket_pair();
    of_gate.push_back(life.second.get());
    fork_process("covey-node", of_gate, [&] {
      const pid_t keeper = getpid();
      return keep_gate(std::move(gates),
                       {.key = order.key,
                        .lifeline = std::move(life.second),
                        .serve_other = [&](const Fd& visitor, const Json& request) {
                          return serve_standing(dir, keeper, visitor, request);
                        }});
    });
    gates.clear();
    life.second.reset();
    watchdog.watch(listener, life.first, starter.reader);
    listener.reset();
    return kExitSuccess;
  });
  return {std::move(report), std::move(starter.writer)};
}

bool has_standing_keeper(const NodeDir& dir) {
  return static_cast<bool>(try_connect(watchdog_of(dir)));
}

void stop_standing_keeper(const NodeDir& dir) {
  try {
    ask_watchdog(dir, {{"type", "stop"}});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its end is the answer.
  }
}

}  // namespace covey
