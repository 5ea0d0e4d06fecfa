#include "targets/slurm/keeper.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "os/file.h"
#include "os/system.h"
#include "remote/gate.h"
#include "remote/wire.h"
#include "targets/local/ports.h"

namespace covey {
namespace {

// They describe the keeper, and a rank would take them for its own.
constexpr std::array kStepVariables{
    "NTASKS",   "NPROCS",        "PROCID",         "LOCALID",   "NODEID",   "GTIDS",
    "NNODES",   "JOB_NUM_NODES", "TASKS_PER_NODE", "CPUS_PER_", "CPU_BIND", "STEP_NUM_",
    "MEM_PER_", "STEP_NODELIST", "STEP_TASKS_",    "TRES_PER_", "MPI_TYPE", "DISTRIBUTION"};

void forget_step() {
  for (const std::string& entry : current_environment()) {
    const auto is_named = [&](const char* start) {
      return entry.starts_with(std::string("SLURM_") + start);
    };
    if (std::ranges::any_of(kStepVariables, is_named))
      unsetenv(entry.substr(0, entry.find('=')).c_str());
  }
}

void hold_ports(const Fd& visitor, const Json& /*request*/) {
  PortReservations held;
  for (std::string payload;;) {
    const int port = read_frame(visitor.get(), &payload).value("port", 0);
    if (port == 0) {
      held = {};
    } else {
      send_frame(visitor.get(), {{"free", held.reserve_if_free(port)}});
    }
  }
}

std::string read_job_key() {
  std::string line;
  for (char c = 0; read(STDIN_FILENO, &c, 1) == 1 && c != '\n';) line += c;
  const Json path = Json::parse(line, nullptr, false);
  if (!path.is_string())
    throw Error("the job's supervisor is of another release of Covey; start the job again");
  std::string key = try_read_file(path.get<std::string>()).value_or("");
  if (key.empty()) {
    throw Error(
        format("{} cannot read {}; the store or `sharedDir` has to be on a shared file system",
               host_name(), path.get<std::string>()));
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

COVEY_JSON_MEMBERS(KeeperReport, host, port, gpus, cpus)

int keep_node(const std::string& port) {
  (void)signal(SIGPIPE, SIG_IGN);
  std::string key;
  try {
    key = read_job_key();
  } catch (const Error& error) {
    write_all(STDERR_FILENO, format("covey: {}\n", error.what()));
    return error.exit_code();
  }
  forget_step();
  HostPort address{"", static_cast<int>(parse_integer(port).value_or(0))};
  std::vector<Fd> listeners = listen_near(address);
  KeeperReport report{host_name(), address.port, std::nullopt, own_cpus()};
  if (const auto visible = get_env("CUDA_VISIBLE_DEVICES")) report.gpus = split(*visible, ',');
  write_all(STDOUT_FILENO, format("\n{}{}\n", kKeeperMark, dump(report)));
  return keep_gate(std::move(listeners), {.key = key,
                                          .lifeline = Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)),
                                          .serve_other = hold_ports});
}

}  // namespace covey
