#pragma once

// Reading what Slurm's commands print. Only plain formats are used, since its JSON differs between
// releases. Text that makes no sense is skipped.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "base/time.h"
#include "targets/nodes/placement.h"

namespace covey {

// `gpu[01-03,7],login` as names.
Strings expand_hostlist(std::string_view list);

// `[days-]hours:minutes:seconds` or `minutes:seconds`. Absent for `infinite` and the like.
std::optional<Duration> parse_slurm_time(std::string_view text);

// From `scontrol --details show job`.
struct Allocation {
  std::string state;
  std::string reason;
  int restarts = 0;
  bool is_preempted = false;
  std::optional<Duration> time_left;
  size_t components = 0;
  std::vector<NodeShare> nodes;
};
Allocation parse_allocation(std::string_view text);

// From SLURM_JOB_CPUS_PER_NODE, like `8(x2),4`.
std::vector<int> expand_counts(std::string_view list);

// A node in one of its partitions.
struct NodeOffer {
  std::string name;
  std::string partition;
  bool is_default = false;
  int cpus = 0;
  int64_t memory_mib = 0;
  std::optional<Duration> max_time;
  std::string state;
  std::string gres;
  int cores = 0;        // 0: unknown.
  bool is_open = true;  // The partition is up.

  // Of any type, if `type` is empty.
  int gpus(std::string_view type) const;
  bool has_failed() const;
  bool takes_jobs() const;
};
inline constexpr const char* kOfferFormat = "--format=%N|%P|%c|%m|%l|%t|%G|%z|%a";
std::vector<NodeOffer> parse_offers(std::string_view text);

// DefCpuPerGPU by partition, from `scontrol --oneliner show partition`. The cluster's own, from
// `scontrol show config`, is under the empty name.
std::map<std::string, int> parse_cpus_per_gpu(std::string_view text);

struct QueueEntry {
  std::string id;
  std::string state;
  std::string reason;
  std::string comment;
};
inline constexpr const char* kQueueFormat = "--format=%A|%T|%r|%k";
std::vector<QueueEntry> parse_queue(std::string_view text);

// True for the complaint of a command that may work if it is tried again.
bool is_passing_trouble(std::string_view complaint);

}  // namespace covey
