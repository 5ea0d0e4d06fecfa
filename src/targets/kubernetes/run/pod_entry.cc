#include "targets/kubernetes/run/pod_entry.h"

#include <nss.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "base/format.h"
#include "base/json.h"
#include "runtime/link/alone.h"
#include "runtime/link/gate.h"
#include "runtime/link/stand_ins.h"
#include "runtime/link/tunnel.h"
#include "runtime/link/wire.h"
#include "runtime/protocol/link_messages.h"
#include "system/http/connection.h"
#include "system/os/file.h"
#include "system/os/mailbox.h"
#include "system/os/system.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {
namespace {

int port_in_words(const Strings& words) {
  return static_cast<int>(parse_integer(words.at(0)).value_or(0));
}

int keep_pod_gate(const Strings& words) {
  const std::string key = take_job_key();
  HostPort address{"", port_in_words(words)};
  return keep_gate(listen_tcp(address), {key, kRemoteHoldTime});
}

// Joins standard input and output to this pod's gate, for a visitor who comes by `exec`.
int relay_to_gate(const Strings& words) {
  Tunnel tunnel;
  const Fd& gate = tunnel.socket;
  // The gate may have been started a moment ago.
  for (const Instant give_up = now() + std::chrono::seconds(3); !gate; usleep(gate ? 0 : 2000)) {
    try {
      tunnel = tunnel_to_gate({"127.0.0.1", port_in_words(words)}, read_file(kPodKey));
    } catch (const Error&) {
      if (now() > give_up) throw;
    }
  }
  send_frame(STDOUT_FILENO, {{"type", "open"}});
  start_thread([socket = gate.get()] {
    read_pieces(STDIN_FILENO, [&](std::string_view piece) { write_all(socket, piece); });
    shutdown(socket, SHUT_RDWR);
  });
  read_pieces(gate.get(), [](std::string_view piece) {
    if (!write_all(STDOUT_FILENO, piece)) _exit(kExitUnavailable);
  });
  shutdown(gate.get(), SHUT_RDWR);
  tunnel.closed.wait();
  _exit(kExitSuccess);
}

}  // namespace

std::string take_job_key() {
  std::string key = get_env("COVEY_JOB_KEY").value_or("");
  if (key.empty()) throw Error("COVEY_JOB_KEY is not set");
  unsetenv("COVEY_JOB_KEY");
  write_file(kPodKey, key);
  return key;
}

int run_pod_program(Strings words, int (*supervise)()) {
  // A static program cannot load the image's own name services.
  __nss_configure_lookup("hosts", "files dns");
  (void)signal(SIGPIPE, SIG_IGN);
  try {
    const std::string name = words.size() > 1 ? words[1] : "";
    if (name == "__supervise" && supervise != nullptr) return supervise();
    if (words.size() < 3) throw Error("this is Covey's agent, which only Covey runs");
    words.erase(words.begin(), words.begin() + 2);
    if (name == "__gate") return keep_pod_gate(words);
    if (name == "__relay") return relay_to_gate(words);
    if (name == "__alone") return run_replica_alone(Json::parse(words[0]).get<LaunchReplica>());
    if (name == "__ssh") return stand_in_for_ssh(words);
    if (name == "__mpi-rank") return stand_in_for_rank(words);
    throw Error(format("this agent has no command {}; is agentImage of another release?", name));
  } catch (const Error& error) {
    write_all(STDERR_FILENO, format("covey: {}\n", error.what()));
    return error.exit_code();
  }
}

}  // namespace covey
