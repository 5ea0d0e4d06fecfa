#pragma once

// Where a job's processes are, and which of them is not like the others.

#include <functional>
#include <optional>
#include <vector>

#include "core/lifecycle/failure.h"
#include "core/lifecycle/stack_group.h"

namespace covey {

// What an agent sees of one process.
struct StackSample {
  enum class Condition : uint8_t {
    kPlain,
    kNoPython,
    kStopped,
    kInKernel,
    kLeaving,  // Its script has ended, and the process has not.
  };

  ProcessId who;
  std::optional<int> inner_rank;
  std::string host;
  Condition condition = Condition::kPlain;
  Strings frames;
  std::string code;
  std::optional<Failure> failure;  // If it has failed, and has yet to exit.
};
constexpr auto names_of(StackSample::Condition) {
  return enum_names("plain", "noPython", "stopped", "inKernel", "leaving");
}

// Fills in frames, code and condition from what faulthandler wrote. Frames under `hidden` are left
// out. `read_line` returns a line of a source file.
void read_stack(std::string_view dump, std::string_view hidden,
                const std::function<std::string(const std::string& file, int line)>& read_line,
                StackSample& sample);

// The odd one first, and then by size.
std::vector<StackGroup> group_stacks(const std::vector<StackSample>& samples);
Strings format_stacks(const std::vector<StackGroup>& groups);

// Whom to blame for a stall that began at `since`. `samples` is not empty. `deserter` is a rank
// that has exited, and is blamed if all the others wait for a peer.
Failure blame_stall(const std::vector<StackSample>& samples, Instant since, Duration limit,
                    std::optional<Failure> deserter = {});

void to_json(Json& json, const StackSample& value);
void from_json(const Json& json, StackSample& value);

}  // namespace covey
