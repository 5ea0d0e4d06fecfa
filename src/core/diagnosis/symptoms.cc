#include "core/diagnosis/symptoms.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/utf8.h"

namespace covey {
namespace {

constexpr std::string_view kTracebackHeading = "Traceback (most recent call last):";
constexpr size_t kTracebackLinesKept = 40;
constexpr size_t kLongestTracebackLine = 500;
// After a traceback, a program may still print some warnings.
constexpr size_t kLinesAfterTraceback = 10;

struct Sign {
  Symptom symptom;
  std::string_view phrase;  // In lower case.
};

// The first that matches wins.
constexpr auto kSigns = std::to_array<Sign>({
    {Symptom::kCudaOutOfMemory, "cuda out of memory"},
    {Symptom::kCudaOutOfMemory, "cuda error: out of memory"},
    {Symptom::kCudaOutOfMemory, "cuda_error_out_of_memory"},
    {Symptom::kCudaOutOfMemory, "cublas_status_alloc_failed"},
    {Symptom::kCudaOutOfMemory, "by allocator gpu_"},
    {Symptom::kAllocation, "memoryerror"},
    {Symptom::kAllocation, "std::bad_alloc"},
    {Symptom::kAllocation, "can't allocate memory"},
    {Symptom::kAllocation, "cannot allocate memory"},
    {Symptom::kAllocation, "oom when allocating tensor"},
    {Symptom::kAllocation, "resource_exhausted: out of memory"},
    {Symptom::kSharedMemory, "out of shared memory"},
    {Symptom::kSharedMemory, "insufficient shared memory"},
    {Symptom::kDiskFull, "no space left on device"},
    {Symptom::kDiskFull, "disk quota exceeded"},
    {Symptom::kMissingModule, "no module named"},
    {Symptom::kPortInUse, "address already in use"},
    {Symptom::kCuda, "cuda error"},
    {Symptom::kNccl, "nccl error"},
    {Symptom::kNccl, "ncclsystemerror"},
    {Symptom::kNccl, "ncclinternalerror"},
    {Symptom::kNccl, "ncclremoteerror"},
    {Symptom::kNccl, "nccl communicator"},
    {Symptom::kNccl, "processgroupnccl"},
    {Symptom::kGloo, "gloo"},
});

// What a process says when another one has gone or is late.
constexpr auto kLostPeer = std::to_array<std::string_view>({
    "connection closed by peer",
    "connection closed by remote peer",
    "connection reset by peer",
    "connection was likely closed",
    "connectfullmesh failed",
    "distnetworkerror",
    "diststoreerror",
    "timed out waiting",
    "remote process exit",
    "ncclremoteerror",
    "collective operation timeout",
    "communicator was aborted",
    "gloo/transport/",
    "collective ops is aborted",
    "failed to connect to all addresses",
    "socket closed",
    "errors_impl.unavailableerror",
    "errors_impl.abortederror",
    "error reported from /job:",
    "because the jax distributed service detected fatal errors",
    "stopped sending heartbeats",
    "shutdown barrier",
    "mpi_err_proc_",
});

// torch.distributed puts "[rank3]: " before each line.
std::string_view without_rank(std::string_view line) {
  const size_t end = line.find("]:");
  if (!line.starts_with("[rank") || end == std::string_view::npos) return line;
  return line.substr(std::min(end + 3, line.size()));
}

// The last exception's own lines, without the frames, whose code may mention anything.
std::string message_of(const Raised& raised) {
  const size_t heading = raised.traceback.rfind(kTracebackHeading);
  Strings lines = split(raised.traceback.substr(heading == std::string::npos ? 0 : heading), '\n');
  const auto is_of_frames = [](const std::string& line) {
    return without_rank(line).starts_with(' ') || line.starts_with(kTracebackHeading);
  };
  lines.erase(lines.begin(), std::ranges::find_if_not(lines, is_of_frames));
  return join(lines, "\n");
}

Strings lines_of_traceback(const std::string& traceback) {
  Strings lines;
  for (const std::string& line : split(traceback, '\n')) {
    if (trim(line).empty()) continue;
    lines.emplace_back(first_characters(printable(line), kLongestTracebackLine));
  }
  if (lines.size() > kTracebackLinesKept) {
    // Its start says where, and its end says what.
    const auto first = lines.begin() + kTracebackLinesKept / 4;
    lines.insert(lines.erase(first, lines.end() - kTracebackLinesKept * 3 / 4), "  ...");
  }
  return lines;
}

// A process that was killed from outside did not get to say why.
std::string last_words_of(const Failure& failure) {
  const bool has_aborted = failure.shell_code() == 128 + SIGABRT;
  if (failure.shell_code() > 128 && failure.shell_code() < 128 + NSIG && !has_aborted) return {};
  const size_t count = std::min<size_t>(failure.lines.size(), has_aborted ? 20 : 5);
  return join(std::span(failure.lines).last(count), "\n");
}

// torchrun's own exception lists its ranks that failed, with the first that it noticed last. One
// that died of a signal, other than torchrun's SIGTERM, has had no chance to say so itself.
bool read_torchruns_report(const Raised& raised, Failure& failure) {
  if (!raised.type.ends_with("ChildFailedError")) return false;
  std::optional<int> rank;
  std::optional<std::pair<int, int>> blamed;
  for (const std::string& line : split(raised.traceback, '\n')) {
    Strings words = split(line, ' ');
    std::erase(words, "");
    const auto number =
        words.size() > 2 && words[1] == ":" ? parse_integer(words[2]) : std::nullopt;
    if (number && words[0] == "rank") rank = static_cast<int>(*number);
    if (!number || !rank || words[0] != "exitcode") continue;
    const auto is_fatal_signal = [](int64_t code) { return code < 0 && code != -SIGTERM; };
    if (!blamed || !is_fatal_signal(blamed->second) || is_fatal_signal(*number))
      blamed = {*rank, static_cast<int>(*number)};
  }
  if (!blamed) return false;
  failure.inner_rank = blamed->first;
  failure.cause = blamed->second < 0 ? Cause::kSignal : Cause::kExit;
  failure.signal = std::max(-blamed->second, 0);
  failure.exit_code = std::max(blamed->second, 0);
  failure.lines = lines_of_traceback(message_of(raised));
  return true;
}

}  // namespace

std::optional<Raised> traceback_in(std::string_view output) {
  const size_t heading = output.rfind(kTracebackHeading);
  if (heading == std::string_view::npos) return std::nullopt;
  const Strings lines = split(trim(output.substr(heading)), '\n');
  for (size_t index = 1; index < lines.size(); ++index) {
    const std::string_view line = without_rank(lines[index]);
    if (line.starts_with(' ')) continue;
    const std::string_view type = line.substr(0, line.find(':'));
    const bool is_last = lines.size() - index <= kLinesAfterTraceback;
    if (!is_last || type.empty() || !only_alphanumeric_or(type, "._<>")) break;
    return Raised{std::string(type), join(lines, "\n")};
  }
  return std::nullopt;
}

void diagnose(Failure& failure, const std::optional<Raised>& raised) {
  if (raised && read_torchruns_report(*raised, failure)) return;
  const std::string words = lower(raised ? message_of(*raised) : last_words_of(failure));
  const auto is_said = [&](std::string_view phrase) { return contains(words, phrase); };
  if (raised) {
    failure.cause = Cause::kException;
    failure.detail = first_characters(printable(raised->type), 100);
    failure.lines = lines_of_traceback(raised->traceback);
  }
  const auto* sign = std::ranges::find_if(kSigns, is_said, &Sign::phrase);
  if (sign != kSigns.end()) failure.symptom = sign->symptom;
  if (failure.exit_code == 127) failure.symptom = Symptom::kMissingCommand;
  if (failure.shell_code() == 128 + SIGBUS) failure.symptom = Symptom::kSharedMemory;
  const Symptom symptom = failure.symptom;
  const bool may_be_second_hand =
      symptom == Symptom::kNone || symptom == Symptom::kNccl || symptom == Symptom::kGloo;
  if (symptom == Symptom::kCudaOutOfMemory || symptom == Symptom::kAllocation) {
    failure.cause = Cause::kOutOfMemory;
    failure.detail = symptom == Symptom::kAllocation ? "an allocation failed" : "its GPU is full";
  } else if (may_be_second_hand && std::ranges::any_of(kLostPeer, is_said)) {
    failure.guilt = Guilt::kVictim;
    if (symptom == Symptom::kNone) failure.symptom = Symptom::kLostPeer;
  } else if (symptom == Symptom::kGloo && !raised) {
    failure.symptom = Symptom::kNone;  // It greets every job that uses it.
  }
}

std::string advice_on(const Failure& failure) {
  if (!failure.advice.empty()) return failure.advice;
  if (failure.guilt == Guilt::kVictim) {
    return "look for a rank that ended early, a machine that went away, or a network fault";
  }
  switch (failure.symptom) {
    case Symptom::kCudaOutOfMemory:
      return "use a smaller batch or model, and check that each rank picks its own GPU";
    case Symptom::kSharedMemory:
      return "check that /dev/shm has room, or use fewer data loader workers";
    case Symptom::kDiskFull:
      return "free some space on the disk that it was writing to";
    case Symptom::kMissingModule:
      return "install the module where the job runs, or check which Python the command finds";
    case Symptom::kMissingCommand:
      return "check the command's spelling, and PATH where the job runs";
    case Symptom::kPortInUse:
      return "use the port that Covey gives, such as MASTER_PORT; if the command starts ranks of "
             "its own, give its role `launch: perReplica`";
    case Symptom::kCuda:
      return "run it with CUDA_LAUNCH_BLOCKING=1; if it keeps to one machine, check that GPU";
    case Symptom::kNccl:
      return "run it with NCCL_DEBUG=INFO, and check the target's `interface`";
    case Symptom::kGloo:
      return "check that the ranks make the same calls with the same shapes, and the `interface`";
    default:
      break;
  }
  const std::string last = failure.lines.empty() ? "" : failure.lines.back();
  for (const char* name : {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR"}) {
    if (!contains(last, std::string("KeyError: '") + name + "'") &&
        !contains(last, std::string("variable ") + name + " expected"))
      continue;
    return "give the job `framework: pytorch` (-f pytorch); in a manifest, or after a launcher in "
           "the same script, start it with torchrun; `covey plan` shows its variables";
  }
  if (contains(last, ": can't open file "))
    return "give the script's path from the workdir; for a path inside the image, pass --container";
  switch (failure.cause) {
    case Cause::kException:
      return "mend what the traceback shows";
    case Cause::kOutOfMemory:
      return "give the role more `memory`, or use a smaller batch or fewer data loader workers";
    case Cause::kStalled:
      return "see what holds it up there, or raise `stallTimeout` if that step is just slow";
    case Cause::kNodeLost:
      return "`retries.infrastructure` restarts a job after this without using up its retries";
    case Cause::kStartFailed:
      return "`covey plan` shows what was to be started";
    case Cause::kSignal:
      if (failure.signal == SIGKILL)
        return "see if the kernel's log (dmesg) says that memory ran out";
      if (failure.signal == SIGTERM) return "find what sent the signal; it was not Covey";
      return "run it with PYTHONFAULTHANDLER=1, to see where it was";
    default:
      return failure.exit_code == 0 ? "have every rank make the same collective calls"
                                    : "see its output for why it gave up";
  }
}

}  // namespace covey
