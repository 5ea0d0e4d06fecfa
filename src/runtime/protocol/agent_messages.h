#pragma once

// What a supervisor and an agent say to each other, and what a job's own processes may ask of an
// agent through its command socket.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json_fwd.h"
#include "core/diagnosis/stacks.h"
#include "core/lifecycle/events.h"
#include "core/lifecycle/world.h"
#include "job/frameworks/plan.h"
#include "job/spec/process_kind.h"
#include "runtime/protocol/frame.h"
#include "system/os/view.h"

namespace covey {

enum class Stream : uint8_t { kStdout, kStderr };
constexpr auto names_of(Stream) { return enum_names("stdout", "stderr"); }

struct ProcessOrder {
  ProcessId id;
  ProcessKind kind = ProcessKind::kMain;
  Strings argv;
  std::string workdir;
  Strings environment;  // NAME=value, on top of the agent's own.
  bool reads_input = false;
  Handoff handoff;
};

// An agent masks the values of its variables that start so, and does not pass them on. That is how
// it learns those of a whole Secret, whose keys nobody else knows.
inline constexpr std::string_view kSecretCopyPrefix = "COVEY_MASKED_";

struct LaunchReplica {
  static constexpr const char* kType = "launch";
  int version = kProtocolVersion;
  std::vector<ProcessOrder> processes;
  Strings secrets;             // Values to mask in the output.
  Strings secret_variables;    // Theirs are masked too, where the agent has been given them.
  Strings metric_patterns;     // The words that these look for have to stay readable.
  std::string command_socket;  // Where to listen for CommandRequests; empty for nowhere.
  std::optional<View> view;
  Strings cleanup;  // A command to run last, if the replica did not end by itself.
  std::string
      python_directory;  // For the agent's own Python files. Empty: processes cannot see any.
  std::string output;    // A change here, or where a process starts, is a sign of life.
  std::optional<Duration> stall_timeout;
  std::optional<WorldPlan> world;
  std::optional<int> ready_port;
  Strings own_hosts;        // The job's names and domains, which no proxy must be asked for.
  Duration grace_period{};  // How long a process that has raised may take to exit.
  Strings preload;
  bool may_stay = false;  // With a warm parent, the agent can stay for the next run.

  // The rest is for an agent in a pod or on a node, whose surroundings the supervisor cannot see.
  Strings pod_variables;        // The spec's, which the agent has been given itself.
  Strings secret_files;         // Or directories of them.
  bool watches_memory = false;  // It has a control group to itself.
  std::vector<int> cpus;        // To bind it to. Empty: those that the agent has.
  Strings directories;          // To make first.
};

// Stands, in an argument or a variable, for the value that `name` has where the agent runs. Where
// it has none, it becomes `$(NAME)`.
std::string deferred_value(std::string_view name);
std::string fill_in_deferred(std::string_view text);

// SIGTERM for the processes that train, and once they have ended for the rest of the replica.
struct Terminate {
  static constexpr const char* kType = "terminate";
};
struct Kill {
  static constexpr const char* kType = "kill";
};
struct PassSignal {
  static constexpr const char* kType = "signal";
  int signal = 0;
};
// Asks for Findings. They have no stacks if there was a sign of life within `quiet`.
struct Inquire {
  static constexpr const char* kType = "inquire";
  int number = 0;
  std::optional<Duration> quiet;
};
// The supervisor has no more use for the agent, which ends what it has, and exits.
struct Release {
  static constexpr const char* kType = "release";
};

using AgentOrder = std::variant<LaunchReplica, Terminate, Kill, PassSignal, Inquire, Release>;

struct ProcessesStarted {
  static constexpr const char* kType = "started";
  std::string host;
  std::vector<int> pids;
};
// The frame's payload is the bytes. None marks the end of the stream.
struct Output {
  static constexpr const char* kType = "output";
  ProcessId id;
  Stream stream = Stream::kStdout;
};
// Streams that the agent writes itself, under names that no process can have. They travel and are
// stored as output, and are not shown with it.
inline constexpr const char* kUsageStream = "%usage";
inline constexpr const char* kEnvironmentStream = "%environment";
inline bool is_side_stream(const Output& source) {
  return source.id.process == kUsageStream || source.id.process == kEnvironmentStream;
}

struct ProcessesSucceeded {
  static constexpr const char* kType = "succeeded";
};
struct ProcessFailed {
  static constexpr const char* kType = "failed";
  Failure failure;
};
struct ProcessesObserved {
  static constexpr const char* kType = "observed";
  std::vector<Seat> seats;
  std::optional<Failure> swallowed;
  bool is_ready = false;
  bool awaits_peers = false;

  ReplicaObserved in(const ReplicaRun& run) const {
    return {run, seats, swallowed, is_ready, awaits_peers};
  }
};
struct Findings {
  static constexpr const char* kType = "findings";
  int number = 0;
  std::optional<Duration> output_age;
  std::vector<StackSample> samples;
};
// Nothing of the replica is left. The agent waits for a Release, or for another run.
struct RunEnded {
  static constexpr const char* kType = "ended";
  bool can_stay = false;
};

// Its machine is stopping it.
struct AgentEvicted {
  static constexpr const char* kType = "evicted";
};

using AgentReport = std::variant<ProcessesStarted, Output, ProcessesSucceeded, ProcessFailed,
                                 ProcessesObserved, Findings, RunEnded, AgentEvicted>;

// Runs a shell command in the replica, on the three descriptors sent ahead.
struct RunCommand {
  static constexpr const char* kType = "run";
  std::string script;
};
// Starts the replica's waiting process of this rank with the variables that an MPI launcher made
// for it. A descriptor sent ahead becomes its descriptor 3.
struct ReleaseRank {
  static constexpr const char* kType = "release";
  int rank = 0;
  Strings environment;
};
using CommandRequest = std::variant<RunCommand, ReleaseRank>;

// The answer to a CommandRequest, when the process has ended.
struct CommandReply {
  int exit_code = 0;
  std::string error;
};

Json encode(const AgentOrder& message);
Json encode(const AgentReport& message);
Json encode(const CommandRequest& message);
Json encode(const CommandReply& message);
std::optional<AgentOrder> decode_order(const Json& header);
std::optional<AgentReport> decode_report(const Json& header);
std::optional<CommandRequest> decode_command_request(const Json& header);
CommandReply decode_command_reply(const Json& header);

void to_json(Json& json, const LaunchReplica& value);
void from_json(const Json& json, LaunchReplica& value);
void to_json(Json& json, const Output& value);
void from_json(const Json& json, Output& value);
void to_json(Json& json, const PassSignal& value);
void from_json(const Json& json, PassSignal& value);

}  // namespace covey
