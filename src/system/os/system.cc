#include "system/os/system.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <ctime>

#include "base/format.h"
#include "system/os/control_group.h"
#include "system/os/file.h"

namespace covey {
namespace {

Duration read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000);
}

std::string read_setting(const std::string& path) {
  return std::string(trim(try_read_file(path).value_or("")));
}

}  // namespace

Instant now() {
  static const Duration boot = read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME);
  return Instant(boot + read_clock(CLOCK_BOOTTIME));
}

std::optional<std::string> get_env(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

Strings current_environment() {
  Strings entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool is_static_program() { return getauxval(AT_BASE) == 0; }

std::string own_executable() {
  std::array<char, PATH_MAX> path{};
  if (readlink("/proc/self/exe", path.data(), path.size() - 1) < 0) return "covey";
  // After an upgrade in place, the path still leads to a covey.
  return replace_all(path.data(), " (deleted)", "");
}

std::string boot_id() { return read_setting("/proc/sys/kernel/random/boot_id"); }

void replace_environment(const Strings& entries) {
  clearenv();
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos) continue;
    setenv(entry.substr(0, equals).c_str(), entry.c_str() + equals + 1, 1);
  }
}

std::string random_hex(size_t bytes) {
  std::string text;
  while (text.size() < 2 * bytes) text += format("{:016x}", random_number());
  return text.substr(0, 2 * bytes);
}

uint64_t random_number() {
  uint64_t number = 0;
  if (getrandom(&number, sizeof number, 0) != sizeof number) throw_errno("cannot get randomness");
  return number;
}

std::vector<int> own_cpus() {
  std::vector<int> cpus;
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return cpus;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

void bind_to_cpus(const std::vector<int>& cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(static_cast<size_t>(cpu), &set);
  sched_setaffinity(0, sizeof set, &set);
}

int usable_cpus() {
  cpu_set_t allowed;
  int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::string& directory : cgroup_directories("cpu")) {
    Strings quota = split(read_setting(directory + "/cpu.max"), ' ');
    if (quota.size() != 2) {
      quota = {read_setting(directory + "/cpu.cfs_quota_us"),
               read_setting(directory + "/cpu.cfs_period_us")};
    }
    const int64_t time = parse_integer(quota[0]).value_or(0);
    const int64_t period = parse_integer(quota[1]).value_or(0);
    if (time > 0 && period > 0) cpus = std::min(cpus, (time + period - 1) / period);
  }
  return static_cast<int>(std::max<int64_t>(cpus, 1));
}

int64_t usable_memory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string& directory : cgroup_directories("memory")) {
    for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
      bytes = std::min(bytes, parse_integer(read_setting(directory + name)).value_or(bytes));
    }
  }
  return bytes;
}

}  // namespace covey
