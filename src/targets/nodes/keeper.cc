#include "targets/nodes/keeper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/link/gate.h"
#include "runtime/link/wire.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/gpus.h"
#include "targets/host/ports.h"

namespace covey {

COVEY_JSON_MEMBERS(KeeperOrder, key_file, scope, ports, dropped_variables)
COVEY_JSON_MEMBERS(KeeperReport, host, port, gpus, cpus, has_rocm, address, interface)

namespace {

void drop_variables(const Strings& prefixes) {
  for (const std::string& entry : current_environment()) {
    if (std::ranges::any_of(prefixes,
                            [&](const std::string& start) { return entry.starts_with(start); }))
      unsetenv(entry.substr(0, entry.find('=')).c_str());
  }
}

// A cluster may set the variables of every maker.
bool is_shown_amd_gpus() {
  return has_rocm() && get_env("ROCR_VISIBLE_DEVICES") &&
         (exists("/dev/kfd") || !get_env("CUDA_VISIBLE_DEVICES"));
}

std::optional<Strings> gpus_of_node() {
  const auto visible =
      get_env(is_shown_amd_gpus() ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES");
  return visible ? std::optional(split(*visible, ',')) : std::nullopt;
}

Strings claim_gpus_of_node(GpuClaims& claims, const std::string& scope, size_t count,
                           const Strings& only) {
  std::vector<GpuStock::Gpu> gpus;
  for (const std::string& entry : only.empty() ? gpus_of_node().value_or(Strings()) : only)
    gpus.push_back({entry, scope + "/" + entry});
  claims = {};
  return claims.claim(gpus, count, GpuClaims::Kind::kSole);
}

// Linux usually numbers the first threads of all cores before the second ones. Replicas that
// divided them in that order would share every core.
std::vector<int> cpus_by_core() {
  std::vector<int> cpus = own_cpus();
  std::map<int, int64_t> cores;
  for (const int cpu : cpus) {
    const std::string siblings =
        try_read_file(format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu))
            .value_or("");
    cores[cpu] = parse_integer(siblings.substr(0, siblings.find_first_of(",-\n"))).value_or(cpu);
  }
  std::ranges::stable_sort(cpus, {}, [&](int cpu) { return cores[cpu]; });
  return cpus;
}

KeeperOrder read_keeper_order() {
  std::string line;
  for (char c = 0; read(STDIN_FILENO, &c, 1) == 1 && c != '\n';) line += c;
  const Json order = Json::parse(line, nullptr, false);
  if (!order.is_object())
    throw Error("the job's supervisor is of another release of Covey; start the job again");
  return order.get<KeeperOrder>();
}

std::string own_node(const KeeperOrder& order, const std::string& variable) {
  if (order.ports.size() == 1) return order.ports.begin()->first;
  std::string node = get_env(variable).value_or(host_name());
  if (!order.ports.contains(node))
    throw Error(format("{} does not name one of the job's nodes on {}", variable, host_name()));
  return node;
}

void print_keeper_report(const std::string& node, const KeeperReport& report) {
  constexpr size_t kPiece = 400;  // Lines stay under 1 KiB, even with every character escaped.
  const auto print = [&](Json line) {
    line["node"] = node;
    write_all(STDOUT_FILENO, format("\n{}{}\n", kKeeperMark, dump(line)));
  };
  const std::string text = Json(report).dump(-1, ' ', true, Json::error_handler_t::replace);
  if (text.size() <= 2 * kPiece) {
    print(report);
    return;
  }
  for (size_t at = 0; at < text.size(); at += kPiece) print({{"piece", text.substr(at, kPiece)}});
}

std::string read_job_key(const std::string& path) {
  std::string key = try_read_file(path).value_or("");
  if (key.empty()) {
    throw Error(
        format("{} cannot read {}; the store or `sharedDir` has to be on a shared file system",
               host_name(), path));
  }
  return key;
}

std::vector<Fd> listen_near(HostPort& address) {
  try {
    return listen_tcp(address);
  } catch (const Error&) {
    address.port = 0;
    return listen_tcp(address);
  }
}

}  // namespace

int hold_claims(const Fd& visitor, pid_t keeper, const GpuClaim& claim_gpus) {
  // The end of this visit is how a supervisor learns that the keeper was killed.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) return kExitSuccess;
  PortReservations ports;
  for (std::string payload;;) {
    const Json wish = read_frame(visitor.get(), &payload);
    if (wish.contains("quit")) return kExitUnavailable;
    if (wish.contains("gpus")) {
      send_frame(visitor.get(),
                 {{"gpus", claim_gpus(wish.at("gpus"), wish.value("only", Strings()))}});
    } else if (wish.contains("port")) {
      send_frame(visitor.get(), {{"free", ports.reserve_if_free(wish.at("port"))}});
    } else {
      ports = {};
    }
  }
}

KeeperReport report_on_node(int port) {
  return {host_name(), port, gpus_of_node(), cpus_by_core(), is_shown_amd_gpus()};
}

int keep_node(const std::string& node_variable) {
  (void)signal(SIGPIPE, SIG_IGN);
  KeeperOrder order;
  std::string node;
  std::string key;
  try {
    order = read_keeper_order();
    node = own_node(order, node_variable);
    key = read_job_key(order.key_file);
  } catch (const Error& error) {
    write_all(STDERR_FILENO, format("covey: {}\n", error.what()));
    return error.exit_code();
  }
  drop_variables(order.dropped_variables);
  HostPort address{"", order.ports.at(node)};
  std::vector<Fd> listeners = listen_near(address);
  print_keeper_report(node, report_on_node(address.port));
  const pid_t keeper = getpid();
  const auto serve_claims = [&](const Fd& visitor, const Json&) {
    GpuClaims gpus;
    return hold_claims(visitor, keeper, [&](size_t count, const Strings& only) {
      return claim_gpus_of_node(gpus, order.scope + "/" + node, count, only);
    });
  };
  return keep_gate(std::move(listeners), {.key = key,
                                          .lifeline = Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)),
                                          .serve_other = serve_claims});
}

}  // namespace covey
