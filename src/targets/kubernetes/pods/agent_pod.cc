#include "targets/kubernetes/pods/agent_pod.h"

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/spec/expansion.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_secrets.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {
namespace {

// Nothing but `sh` and `sleep` is asked of the image. The upload cuts the sleep short. A pod may
// hold GPUs, so it waits no longer than an agent would, and a supervisor then makes another.
constexpr const char* kAwaitUpload = R"(trap 'exit 143' TERM; trap : USR1; echo $$ >/covey/pid; n=0
until [ -x /covey/agent ]; do [ $((n += 1)) -le 90 ] || exit 3; sleep 1 & wait $!; done
trap '' USR1; exec /covey/agent "$@")";

// BusyBox's `head` and `wc` go byte by byte, but not every `dd` can count bytes.
constexpr const char* kTakeUpload = R"(for c in sleep uname head ls chmod mv; do
command -v $c >/dev/null || { echo "it has no $c" >&2; exit 1; }; done
m=$(uname -m); echo "$m"; [ "$m" = "$2" ] || exit 0
take() { dd bs=65536 iflag=count_bytes,fullblock status=none count="$1"; }
take 0 </dev/null 2>/dev/null || take() { head -c "$1"; }
unset BLOCK_SIZE LS_BLOCK_SIZE; size=$1
take "$size" >/covey/part$$ && set -- $(ls -ln /covey/part$$) && [ "$5" = "$size" ] || exit 1
chmod 755 /covey/part$$ || exit 1
mv /covey/part$$ /covey/agent && { read -r pid </covey/pid && kill -USR1 "$pid"; :; })";

}  // namespace

void start_with(Json& pod, StaticProgram program, const Strings& words,
                const std::string& agent_image) {
  const Json mount{{"name", "covey"}, {"mountPath", kPodHome}};
  Json& spec = pod["spec"];
  spec["volumes"].push_back({{"name", "covey"}, {"emptyDir", Json::object()}});
  Strings command{kPodAgent};
  if (agent_image.empty()) {
    command = {"sh", "-c", kAwaitUpload, "sh"};
  } else {
    // It asks for what the main container does, so the pod's class and quota stay as they were.
    Json init{{"name", "covey-agent"},
              {"image", agent_image},
              {"command", Strings{"covey", "__install", std::string(name_of(program)), kPodAgent}},
              {"volumeMounts", Json::array({mount})}};
    for (const char* key : {"securityContext", "resources"}) {
      if (spec["containers"][0].contains(key)) init[key] = spec["containers"][0][key];
    }
    spec["initContainers"].push_back(std::move(init));
  }
  command.insert(command.end(), words.begin(), words.end());
  std::ranges::transform(command, command.begin(), escape_references);
  Json& container = spec["containers"][0];
  container["command"] = command;
  container.erase("args");
  container["volumeMounts"].push_back(mount);
}

Strings upload_command(size_t size, const std::string& architecture) {
  return {"sh", "-c", kTakeUpload, "sh", std::to_string(size), architecture};
}

LaunchReplica order_for_pod(const Role& role, int replica, int attempt, const ReplicaPlan& plan) {
  LaunchReplica launch{.world = plan.world, .ready_port = plan.ready_port, .watches_memory = true};
  // They come first.
  for (size_t i = role.setup.companions.size(); i < plan.processes.size(); ++i) {
    const ProcessPlan& process = plan.processes[i];
    ProcessOrder order{{attempt, role.name, replica, process.name, process.rank},
                       process.kind,
                       process.command.to_exec()};
    for (const Setting& setting : process.env) {
      if (setting.set_by != "spec") {
        order.environment.push_back(setting.name + "=" + setting.value);
      } else if (launch.processes.empty()) {
        launch.pod_variables.push_back(setting.name);
      }
    }
    order.handoff = process.handoff;
    launch.processes.push_back(std::move(order));
  }
  return launch;
}

void mask_pod_secrets(Json& pod, LaunchReplica& order) {
  Json& main = pod["spec"]["containers"][0];
  int copies = 0;
  for (const SecretUse& use : secret_uses_of(pod)) {
    if (use.container != text_in(main, {"name"})) continue;
    if (!use.variable.empty()) {
      order.secret_variables.push_back(use.variable);
    } else if (!use.mount_path.empty()) {
      order.secret_files.push_back(use.mount_path);
    } else {
      // Numbered, since two Secrets may have the same key.
      main["envFrom"].push_back({{"prefix", format("{}{}_", kSecretCopyPrefix, copies++)},
                                 {"secretRef", {{"name", use.secret}, {"optional", true}}}});
    }
  }
}

void run_alone_under_agent(Json& pod, LaunchReplica order, const std::string& agent_image) {
  if (agent_image.empty()) throw Error("an agent without a supervisor has to come from an image");
  mask_pod_secrets(pod, order);
  start_with(pod, StaticProgram::kAgent, {"__alone", dump(order)}, agent_image);
}

}  // namespace covey
