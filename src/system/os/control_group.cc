#include "system/os/control_group.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/format.h"
#include "system/os/file.h"

namespace covey {
namespace {

constexpr std::string_view kOwnLeaf = "/covey-server";
constexpr int64_t kCpuPeriodMicros = 100'000;

bool set_control(const std::string& path, std::string_view value) {
  const Fd file = try_open(path, O_WRONLY);
  return file && write_all(file.get(), value);
}

bool is_unified(const std::string& directory) { return exists(directory + "/cgroup.controllers"); }

bool lists(const std::string& path, const std::string& controller) {
  return contains(format(" {} ", trim(try_read_file(path).value_or(""))), " " + controller + " ");
}

bool hand_down(const std::string& directory, const std::string& controller) {
  const std::string control = directory + "/cgroup.subtree_control";
  if (lists(control, controller)) return true;
  if (!lists(directory + "/cgroup.controllers", controller)) return false;
  const std::string members(trim(try_read_file(directory + "/cgroup.procs").value_or("")));
  // A group that is shared with other programs is not ours to rearrange.
  if (!members.empty() && members != std::to_string(getpid())) return false;
  const std::string leaf = directory + std::string(kOwnLeaf);
  mkdir(leaf.c_str(), 0755);
  return set_control(leaf + "/cgroup.procs", "0") && set_control(control, "+" + controller);
}

std::string parent_for(const std::string& controller) {
  const Strings directories = cgroup_directories(controller);
  const auto own = std::ranges::find_if(directories, is_directory);
  if (own == directories.end()) return {};
  const std::string directory = own->ends_with(kOwnLeaf) ? parent_of(*own) : *own;
  const bool usable = access((directory + "/cgroup.procs").c_str(), W_OK) == 0 &&
                      (!is_unified(directory) || hand_down(directory, controller));
  return usable ? directory : "";
}

void limit_memory(const std::string& group, int64_t bytes) {
  const std::string limit = std::to_string(bytes);
  const bool unified = is_unified(group);
  if (!set_control(group + (unified ? "/memory.max" : "/memory.limit_in_bytes"), limit)) {
    throw_errno("cannot limit the memory of " + group);
  }
  // Absent on a machine that does not count swap.
  set_control(group + (unified ? "/memory.swap.max" : "/memory.memsw.limit_in_bytes"),
              unified ? "0" : limit);
}

void limit_cpu(const std::string& group, int64_t millis) {
  constexpr int64_t kLeastQuota = 1000;
  const int64_t quota = std::max(millis * kCpuPeriodMicros / 1000, kLeastQuota);
  const bool set = is_unified(group)
                       ? set_control(group + "/cpu.max", format("{} {}", quota, kCpuPeriodMicros))
                       : set_control(group + "/cpu.cfs_quota_us", std::to_string(quota));
  // Version 1 refuses more than the parent has, and then the parent's limit holds.
  if (!set && errno != EINVAL) throw_errno("cannot limit the CPU of " + group);
}

int64_t memory_kills_in(const Fd& events) {
  constexpr std::string_view kKey = "oom_kill ";
  std::string text;
  read_at(events.get(), 0, 1024, text);
  for (const std::string& line : split(text, '\n')) {
    if (line.starts_with(kKey)) return parse_integer(line.substr(kKey.size())).value_or(0);
  }
  return 0;
}

}  // namespace

Strings cgroup_directories(const std::string& controller) {
  Strings separate;
  Strings unified;
  for (const std::string& line : split(try_read_file("/proc/self/cgroup").value_or(""), '\n')) {
    const Strings fields = split(line, ':');
    if (fields.size() != 3) continue;
    if (!fields[1].empty() && !contains("," + fields[1] + ",", "," + controller + ",")) continue;
    Strings& directories = fields[1].empty() ? unified : separate;
    const std::string root = fields[1].empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller;
    for (std::string path = fields[2]; path.size() > 1; path = parent_of(path)) {
      directories.push_back(root + path);
    }
    directories.push_back(root);
  }
  return separate.empty() ? unified : separate;
}

GroupParents claim_control_groups() { return {parent_for("memory"), parent_for("cpu")}; }

ControlGroup::ControlGroup(const GroupParents& parents, const std::string& name, int64_t cpu_millis,
                           int64_t memory_bytes) {
  for (const std::string& parent : {parents.memory, parents.cpu}) {
    if (parent.empty()) continue;
    make_directories(parent + "/" + name, 0755);
    members_.push_back(open_file(parent + "/" + name + "/cgroup.procs", O_WRONLY));
  }
  if (cpu_millis > 0 && !parents.cpu.empty()) limit_cpu(parents.cpu + "/" + name, cpu_millis);
  if (memory_bytes > 0 && !parents.memory.empty()) {
    const std::string group = parents.memory + "/" + name;
    limit_memory(group, memory_bytes);
    memory_events_ =
        try_open(group + (is_unified(group) ? "/memory.events" : "/memory.oom_control"), O_RDONLY);
  }
}

bool ControlGroup::add(pid_t pid) const {
  return std::ranges::all_of(
      members_, [&](const Fd& members) { return write_all(members.get(), std::to_string(pid)); });
}

int64_t ControlGroup::memory_kills() const { return memory_kills_in(memory_events_); }

int64_t own_memory_kills() {
  for (const std::string& directory : cgroup_directories("memory")) {
    for (const char* name : {"/memory.events", "/memory.oom_control"}) {
      if (const Fd events = try_open(directory + name, O_RDONLY)) return memory_kills_in(events);
    }
  }
  return 0;
}

bool remove_control_groups(const GroupParents& parents, const std::string& prefix) {
  for (const std::string& parent : {parents.memory, parents.cpu}) {
    const auto path = [&](int number) { return format("{}/{}{}", parent, prefix, number); };
    int count = 0;
    while (!parent.empty() && exists(path(count))) ++count;
    // From the last, so that another try finds the rest.
    while (count > 0) {
      if (rmdir(path(--count).c_str()) != 0) return false;
    }
  }
  return true;
}

}  // namespace covey
