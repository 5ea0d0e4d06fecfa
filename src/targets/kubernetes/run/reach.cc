#include "targets/kubernetes/run/reach.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {
namespace {

constexpr const char* kUseAgentImage = "set `agentImage` in the target";

std::string own_machine() {
  utsname names{};
  uname(&names);
  return names.machine;
}

}  // namespace

std::string own_node_architecture() {
  const std::string machine = own_machine();
  return machine == "x86_64" ? "amd64" : machine == "aarch64" ? "arm64" : machine;
}

void upload_program(KubeApi& api, const ContainerAddress& where, std::string_view program) {
  const ExecResult result = run_exec(api, where, upload_command(program.size(), own_machine()),
                                     own_machine() + "\n", program);
  const std::string machine(trim(result.output));
  // Without it, the command never ran.
  if (machine.empty() && !contains(result.problem, "it has no "))
    throw ConnectionError(result.problem);
  if (!result.problem.empty()) {
    throw UnsuitableImage(format("its image cannot take Covey's agent: {}; {}",
                                 printable(replace_all(result.problem, "\n", " ")),
                                 kUseAgentImage));
  }
  if (machine != own_machine()) {
    throw UnsuitableImage(format("its node is {} and this Covey's agent is for {}; {}",
                                 printable(machine), own_machine(), kUseAgentImage));
  }
}

Dial dial_through_api(SharedCluster cluster, ContainerAddress where, int port) {
  return [cluster = std::move(cluster), where = std::move(where), port] {
    KubeApi api(cluster, {});
    Fd gate = open_exec(api, where, {kPodAgent, "__relay", std::to_string(port)});
    read_frame(gate.get());
    return gate;
  };
}

Dial Hangup::over(Dial dial) const {
  return [line = line_, dial = std::move(dial), copy = std::make_shared<Fd>()] {
    Fd gate = dial();
    const std::scoped_lock lock(line->mutex);
    *copy = Fd(fcntl(gate.get(), F_DUPFD_CLOEXEC, 0));
    line->socket = copy;
    return gate;
  };
}

void Hangup::hang_up() const {
  const std::scoped_lock lock(line_->mutex);
  if (const auto socket = line_->socket.lock()) shutdown(socket->get(), SHUT_RDWR);
}

std::string advice_on_missing_shell(std::string_view detail) {
  return contains(detail, "\"sh\"") ? format("; for an image without a shell, {}", kUseAgentImage)
                                    : "";
}

}  // namespace covey
