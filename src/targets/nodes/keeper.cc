#include "targets/nodes/keeper.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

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

// By default Slurm sets the variables of every maker.
bool is_shown_amd_gpus() {
  return has_rocm() && get_env("ROCR_VISIBLE_DEVICES") &&
         (exists("/dev/kfd") || !get_env("CUDA_VISIBLE_DEVICES"));
}

std::optional<Strings> gpus_of_step() {
  const auto visible =
      get_env(is_shown_amd_gpus() ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES");
  return visible ? std::optional(split(*visible, ',')) : std::nullopt;
}

Strings claim_gpus_of_step(GpuClaims& claims, size_t count) {
  // Under control groups, the GPUs of every allocation count from 0.
  const std::string place = format("{}/{}/", get_env("SLURM_JOB_ID").value_or(""),
                                   get_env("SLURMD_NODENAME").value_or(""));
  std::vector<GpuStock::Gpu> gpus;
  for (const std::string& entry : gpus_of_step().value_or(Strings()))
    gpus.push_back({entry, place + entry});
  claims = {};
  return claims.claim(gpus, count, GpuClaims::Kind::kSole);
}

void hold_claims(const Fd& visitor, const Json& /*request*/) {
  PortReservations ports;
  GpuClaims gpus;
  for (std::string payload;;) {
    const Json wish = read_frame(visitor.get(), &payload);
    if (wish.contains("gpus")) {
      send_frame(visitor.get(), {{"gpus", claim_gpus_of_step(gpus, wish.at("gpus"))}});
    } else if (wish.contains("port")) {
      send_frame(visitor.get(), {{"free", ports.reserve_if_free(wish.at("port"))}});
    } else {
      ports = {};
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

COVEY_JSON_MEMBERS(KeeperReport, host, port, gpus, cpus, has_rocm)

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
  const KeeperReport report{host_name(), address.port, gpus_of_step(), own_cpus(),
                            is_shown_amd_gpus()};
  write_all(STDOUT_FILENO, format("\n{}{}\n", kKeeperMark, dump(report)));
  return keep_gate(std::move(listeners), {.key = key,
                                          .lifeline = Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)),
                                          .serve_other = hold_claims});
}

}  // namespace covey
