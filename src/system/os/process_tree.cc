#include "system/os/process_tree.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <unordered_map>
#include <utility>

#include "base/backoff.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

std::vector<pid_t> numbered_entries(const std::string& directory) {
  std::vector<pid_t> pids;
  for (const std::string& name : list_directory(directory)) {
    if (const auto pid = parse_integer(name)) pids.push_back(static_cast<pid_t>(*pid));
  }
  return pids;
}

std::string read_proc(pid_t pid, const std::string& file) {
  return try_read_file("/proc/" + std::to_string(pid) + "/" + file).value_or("");
}

struct Status {
  pid_t parent = 0;
  pid_t group = 0;
  bool alive = false;
  Duration cpu_time{};
  int64_t resident_bytes = 0;
  std::string name;
};

Status status_of(pid_t pid) {
  // The command name comes first, in brackets, and may hold anything.
  const std::string stat = read_proc(pid, "stat");
  const Strings fields = split(trim(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
  constexpr size_t kTimes = 11;
  constexpr size_t kThreads = 17;
  constexpr size_t kResidentPages = 21;
  if (fields.size() <= kResidentPages) return {};
  const auto number = [&](size_t i) { return parse_integer(fields[i]).value_or(0); };
  const int64_t ticks =
      number(kTimes) + number(kTimes + 1) + number(kTimes + 2) + number(kTimes + 3);
  const size_t name = stat.find('(') + 1;
  // A process whose first thread has exited shows as a zombie while the others run.
  return {static_cast<pid_t>(number(1)),
          static_cast<pid_t>(number(2)),
          fields[0] != "Z" || number(kThreads) > 1,
          Duration(std::chrono::seconds(ticks)) / sysconf(_SC_CLK_TCK),
          number(kResidentPages) * sysconf(_SC_PAGESIZE),
          stat.substr(name, stat.rfind(')') - name)};
}

// Asks the kernel for children where it keeps such lists, and otherwise reads every process once.
class Family {
 public:
  Family() : has_lists_(exists("/proc/thread-self/children")) {
    if (has_lists_) return;
    for (const pid_t pid : numbered_entries("/proc"))
      children_[status_of(pid).parent].push_back(pid);
  }

  std::vector<pid_t> children_of(pid_t parent) {
    if (!has_lists_) return std::move(children_[parent]);
    std::vector<pid_t> children;
    for (const pid_t thread : numbered_entries("/proc/" + std::to_string(parent) + "/task")) {
      const std::string list = read_proc(parent, "task/" + std::to_string(thread) + "/children");
      for (const std::string& word : split(list, ' ')) {
        if (const auto pid = parse_integer(word)) children.push_back(static_cast<pid_t>(*pid));
      }
    }
    return children;
  }

 private:
  bool has_lists_;
  std::unordered_map<pid_t, std::vector<pid_t>> children_;
};

}  // namespace

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::vector<Descendant> descendants(const std::unordered_set<pid_t>& spared) {
  Family family;
  std::vector<Descendant> found;
  for (std::vector<pid_t> parents{getpid()}; !parents.empty();) {
    const pid_t parent = parents.back();
    parents.pop_back();
    for (const pid_t child : family.children_of(parent)) {
      if (spared.contains(child)) continue;
      const Status status = status_of(child);
      if (spared.contains(-status.group)) continue;
      parents.push_back(child);
      if (status.alive)
        found.push_back(
            {child, status.group, status.cpu_time, status.resident_bytes, parent, status.name});
    }
  }
  return found;
}

std::vector<Ancestor> ancestors_of(pid_t pid) {
  std::vector<Ancestor> found;
  for (pid = status_of(pid).parent; pid > 1 && pid != getpid();) {
    Status status = status_of(pid);
    found.push_back({std::exchange(pid, status.parent), std::move(status.name)});
  }
  return found;
}

bool is_alive(pid_t pid) { return status_of(pid).alive; }

double own_share_of_memory(pid_t pid) {
  const std::string sums = read_proc(pid, "smaps_rollup");
  const auto kibibytes = [&](std::string_view key) {
    const size_t found = sums.find(key);
    return found == std::string::npos ? 0 : std::strtod(sums.c_str() + found + key.size(), nullptr);
  };
  const double resident = kibibytes("\nRss:");
  return resident > 0 ? kibibytes("\nPss:") / resident : 1;
}

bool awaits_signal(pid_t pid, int signal) {
  return std::ranges::any_of(split(read_proc(pid, "status"), '\n'), [&](const std::string& line) {
    // A program that uses sigwait or signalfd blocks the signal instead of catching it.
    if (!line.starts_with("SigCgt:") && !line.starts_with("SigBlk:")) return false;
    const uint64_t mask = std::strtoull(line.substr(line.find(':') + 1).c_str(), nullptr, 16);
    return ((mask >> static_cast<unsigned>(signal - 1)) & 1U) != 0;
  });
}

void kill_descendants(const std::unordered_set<pid_t>& spared) {
  const Instant give_up = now() + std::chrono::seconds(5);
  // One empty look is not proof: a process may have been changing parents during it.
  int empty_looks = 0;
  for (Backoff pause(std::chrono::microseconds(200), std::chrono::milliseconds(50));
       empty_looks < 2 && now() < give_up;) {
    const std::vector<Descendant> alive = descendants(spared);
    empty_looks = alive.empty() ? empty_looks + 1 : 0;
    for (const Descendant& process : alive) kill(process.pid, SIGKILL);
    if (!alive.empty()) pause.sleep();
  }
}

void kill_processes_marked(const Strings& entries) {
  for (const pid_t pid : numbered_entries("/proc")) {
    const Strings environment = split(read_proc(pid, "environ"), '\0');
    const auto is_set = [&](const std::string& entry) {
      return std::ranges::count(environment, entry) > 0;
    };
    if (pid != getpid() && std::ranges::all_of(entries, is_set)) {
      kill(pid, SIGKILL);
    }
  }
}

}  // namespace covey
