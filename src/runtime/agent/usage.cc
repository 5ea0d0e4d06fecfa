#include "runtime/agent/usage.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <ctime>

#include "base/json.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr Duration kFirstUsagePause = std::chrono::seconds(1);
constexpr Duration kLongestUsagePause = std::chrono::seconds(10);
constexpr Duration kTimeForPages = std::chrono::milliseconds(30);
constexpr double kIdleCpus = 0.005;

Duration time_of_reaped_children() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return std::chrono::seconds(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         Duration(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

}  // namespace

UsageMeter::UsageMeter(EventLoop& loop, Uplink& supervisor, Subject subject)
    : loop_(loop),
      supervisor_(supervisor),
      subject_(std::move(subject)),
      pause_(kFirstUsagePause),
      last_tick_(now()),
      cpu_time_(time_of_reaped_children()) {
  countdown_.set(pause_, [this] { tick(); });
}

void UsageMeter::tick() {
  const Instant before = std::exchange(last_tick_, now());
  if (!asleep_at_ || *asleep_at_ != clock_time()) measure(last_tick_ - before);
  pause_ = asleep_at_ ? kLongestUsagePause : std::min(2 * pause_, kLongestUsagePause);
  countdown_.set(pause_, [this] { tick(); });
  ask_for_gpus();
}

Duration UsageMeter::clock_time() const {
  Duration total{};
  for (const pid_t pid : pids_) {
    clockid_t clock{};
    timespec time{};
    if (clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0)
      total += std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000);
  }
  return total;
}

void UsageMeter::measure(Duration interval) {
  // Up to the last look it was still asleep.
  if (asleep_at_) send(last_, last_tick_ - interval);
  Duration cpu_time = time_of_reaped_children();
  const std::vector<Descendant> processes = descendants(subject_.spared());
  pids_.clear();
  for (const Descendant& process : processes) {
    pids_.push_back(process.pid);
    cpu_time += process.cpu_time;
  }
  const Duration used = std::max(cpu_time - std::exchange(cpu_time_, cpu_time), Duration());
  const double cpus = to_seconds(used) / to_seconds(interval);
  asleep_at_ = cpus < kIdleCpus && !pids_.empty() ? std::optional(clock_time()) : std::nullopt;
  last_.values = {{"cpu", std::round(cpus * 1000) / 1000},
                  {"memory", static_cast<double>(memory_of(processes))}};
  send(last_, last_tick_);
}

// Forks share most of their pages. The kernel walks all of a process's to say how many, so only
// those that were looked at longest ago get their turn.
int64_t UsageMeter::memory_of(std::vector<Descendant> processes) {
  auto known = std::exchange(sharing_, {});
  for (const Descendant& process : processes) sharing_[process.pid] = known[process.pid];
  std::ranges::sort(processes, {},
                    [&](const Descendant& process) { return sharing_[process.pid].looked_at; });
  const Instant give_up = now() + kTimeForPages;
  double total = 0;
  for (const Descendant& process : processes) {
    Sharing& sharing = sharing_[process.pid];
    if (processes.size() > 1 && now() < give_up)
      sharing = {last_tick_, own_share_of_memory(process.pid)};
    total += sharing.own * static_cast<double>(process.resident_bytes);
  }
  return std::llround(total);
}

// Through a program, because the agent is static and cannot load NVML. It can take seconds, so
// nothing waits for it; the replica reaps it with its other strays.
void UsageMeter::ask_for_gpus() {
  if (!subject_.gpus && !exists("/dev/nvidiactl")) subject_.gpus.emplace();
  if (gpu_query_ || (subject_.gpus && subject_.gpus->empty())) return;
  try {
    Pipe pipe = make_pipe();
    spawn({.argv = {"nvidia-smi", "--query-gpu=index,uuid,utilization.gpu,memory.used",
                    "--format=csv,noheader,nounits"},
           .environment = subject_.environment,
           .descriptors = {-1, pipe.writer.get(), -1}});
    gpu_query_ = std::make_unique<FdWatch>(loop_, std::move(pipe.reader));
    gpu_query_->when_readable([this] { hear_of_gpus(); });
  } catch (const Error&) {
    subject_.gpus.emplace();
  }
}

void UsageMeter::hear_of_gpus() {
  constexpr size_t kLongestAnswer = size_t{64} << 10U;
  std::array<char, 4096> buffer{};
  const ssize_t count = read(gpu_query_->fd(), buffer.data(), buffer.size());
  if (count > 0) gpu_answer_.append(buffer.data(), static_cast<size_t>(count));
  if ((count > 0 || (count < 0 && errno == EAGAIN)) && gpu_answer_.size() < kLongestAnswer) {
    gpu_query_->when_readable([this] { hear_of_gpus(); });
    return;
  }
  gpu_query_.reset();
  send(gpu_reading(std::exchange(gpu_answer_, {}), subject_.gpus), last_tick_);
}

void UsageMeter::send(Reading reading, Instant at) {
  if (reading.values.empty()) return;
  ProcessId id = subject_.replica;
  id.process = kUsageStream;
  reading.step = std::chrono::floor<std::chrono::seconds>(at).time_since_epoch().count();
  supervisor_.send(Output{id},
                   format_row({at, {id.attempt, id.role, id.replica}, std::move(reading)}));
}

Reading gpu_reading(std::string_view answer, const std::optional<Strings>& gpus) {
  std::optional<double> busy;
  std::optional<double> memory;
  const auto add = [](std::optional<double>& sum, std::string_view text, double unit) {
    if (const auto value = parse_decimal(trim(text))) sum = sum.value_or(0) + *value * unit;
  };
  for (const std::string& line : split(answer, '\n')) {
    const Strings cells = split(line, ',');
    const auto is_this_one = [&](const std::string& gpu) {
      return gpu == trim(cells[0]) || (gpu.starts_with("GPU-") && trim(cells[1]).starts_with(gpu));
    };
    if (cells.size() != 4 || (gpus && std::ranges::none_of(*gpus, is_this_one))) continue;
    add(busy, cells[2], 1);
    add(memory, cells[3], 1 << 20);
  }
  Reading reading;
  if (busy) reading.values.emplace_back("gpu", *busy / 100);
  if (memory) reading.values.emplace_back("gpuMemory", *memory);
  return reading;
}

}  // namespace covey
