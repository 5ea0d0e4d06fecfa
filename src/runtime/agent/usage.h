#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "job/metrics/reading.h"
#include "runtime/agent/uplink.h"
#include "runtime/protocol/agent_messages.h"
#include "system/os/event_loop.h"
#include "system/os/process_tree.h"

namespace covey {

// Measures the CPU, memory and GPUs that a replica uses, now and then. While its processes only
// sleep, it reads their clocks and no more.
class UsageMeter {
 public:
  struct Subject {
    ProcessId replica;
    Strings environment;          // Of its training processes, for PATH.
    std::optional<Strings> gpus;  // As in CUDA_VISIBLE_DEVICES. Absent: any that can be seen.
    std::function<std::unordered_set<pid_t>()> spared;
  };

  UsageMeter(EventLoop& loop, Uplink& supervisor, Subject subject);

 private:
  struct Sharing {
    Instant looked_at;
    double own = 1;  // Of its resident size.
  };

  void tick();
  Duration clock_time() const;
  void measure(Duration interval);
  int64_t memory_of(std::vector<Descendant> processes);
  void ask_for_gpus();
  void hear_of_gpus();
  void send(Reading reading, Instant at);

  EventLoop& loop_;
  Uplink& supervisor_;
  Subject subject_;
  Countdown countdown_{loop_};
  Duration pause_;
  Instant last_tick_;
  Duration cpu_time_;
  std::vector<pid_t> pids_;
  std::unordered_map<pid_t, Sharing> sharing_;
  Reading last_;
  std::optional<Duration> asleep_at_;  // What their clocks said when they were found to be idle.
  std::unique_ptr<FdWatch> gpu_query_;
  std::string gpu_answer_;
};

// `answer` is nvidia-smi's: an index, a UUID, a percentage and mebibytes on each line.
Reading gpu_reading(std::string_view answer, const std::optional<Strings>& gpus);

}  // namespace covey
