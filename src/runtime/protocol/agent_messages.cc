#include "runtime/protocol/agent_messages.h"

#include "base/json.h"
#include "system/os/system.h"

namespace covey {

COVEY_JSON_ENUM(Stream)
COVEY_JSON_ENUM(ProcessKind)
COVEY_JSON_MEMBERS(Handoff, awaits, port, signals_at)
COVEY_JSON_MEMBERS(ProcessOrder, id, kind, argv, workdir, environment, reads_input, handoff)
COVEY_JSON_MEMBERS(WorldPlan, size, nodes, node, processes, address, port, is_exact, is_per_replica,
                   names_launcher)
COVEY_JSON_MEMBERS(ProcessesObserved, seats, swallowed, is_ready, awaits_peers)
COVEY_JSON_MEMBERS(Mount, source, target, read_only)
COVEY_JSON_MEMBERS(View, hostname, stage, mounts)
COVEY_JSON_MEMBERS(LaunchReplica, version, processes, secrets, command_socket, view, cleanup,
                   secret_variables, secret_files, watches_memory, cpus, directories,
                   python_directory, output, grace_period, preload, may_stay, pod_variables,
                   ready_port, metric_patterns, stall_timeout, world, own_hosts)
COVEY_JSON_MEMBERS(Inquire, number, quiet)
COVEY_JSON_MEMBERS(Findings, number, output_age, samples)
COVEY_JSON_MEMBERS(PassSignal, signal)

COVEY_JSON_MEMBERS(RunEnded, can_stay)
COVEY_JSON_MEMBERS(ProcessesStarted, host, pids)
COVEY_JSON_MEMBERS(Output, id, stream)
COVEY_JSON_MEMBERS(ProcessFailed, failure)
COVEY_JSON_MEMBERS(RunCommand, script)
COVEY_JSON_MEMBERS(ReleaseRank, rank, environment)
COVEY_JSON_MEMBERS(CommandReply, exit_code, error)

std::string deferred_value(std::string_view name) {
  // No argument or variable can hold a NUL of its own.
  return '\0' + std::string(name) + '\0';
}

std::string fill_in_deferred(std::string_view text) {
  std::string filled;
  bool is_name = false;
  for (const std::string& piece : split(text, '\0'))
    filled +=
        std::exchange(is_name, !is_name) ? get_env(piece).value_or("$(" + piece + ")") : piece;
  return filled;
}

Json encode(const AgentOrder& message) { return tagged_json(message); }
Json encode(const AgentReport& message) { return tagged_json(message); }
Json encode(const CommandRequest& message) { return tagged_json(message); }
Json encode(const CommandReply& message) { return message; }

std::optional<AgentOrder> decode_order(const Json& header) {
  return from_tagged_json<AgentOrder>(header);
}
std::optional<AgentReport> decode_report(const Json& header) {
  return from_tagged_json<AgentReport>(header);
}
std::optional<CommandRequest> decode_command_request(const Json& header) {
  return from_tagged_json<CommandRequest>(header);
}
CommandReply decode_command_reply(const Json& header) { return header.get<CommandReply>(); }

}  // namespace covey
