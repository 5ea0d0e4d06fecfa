#include "runtime/agent/trainers.h"

#include <algorithm>
#include <csignal>
#include <unordered_map>

#include "base/format.h"
#include "base/shell.h"
#include "job/spec/commands.h"
#include "system/os/file.h"

namespace covey {
namespace {

bool runs_lines(std::string_view name) {
  return is_shell(name) || name == "make" || name == "gmake";
}

// For a program that is not Python. Above a Python, any program is taken for a wrapper.
bool only_starts_another(std::string_view name) {
  return name == "uv" || name == "timeout" || name == "time" || is_mpi_launcher(name);
}

bool reads_pipe(pid_t pid) {
  const auto input_of = [](const std::string& process) {
    return try_read_link(format("/proc/{}/fd/0", process)).value_or("");
  };
  const std::string input = input_of(std::to_string(pid));
  return input.starts_with("pipe:") && input != input_of("self");
}

bool is_stand_in(pid_t pid) {
  const Strings words = split(try_read_file(format("/proc/{}/cmdline", pid)).value_or(""), '\0');
  return words.size() > 1 && words[1] == "__ssh";
}

class Sorter {
 public:
  Sorter(const std::vector<Descendant>& processes, const Probes* probes) {
    for (const Descendant& process : processes) {
      by_pid_[process.pid] = &process;
      children_[process.parent].push_back(process.pid);
    }
    if (probes == nullptr) return;
    for (const Probe& probe : probes->all()) {
      if (probe.connection) pythons_[probe.pid] = &probe;
    }
  }

  CommandProcesses sort(pid_t root) {
    sorted_ = {.root = root, .all = tree_of(root)};
    best_ = Likelihood::kProgram;
    if (!by_pid_.contains(root)) return sorted_;
    look_at(root);
    // Lightning's rank 0 is the parent of the others.
    for (const pid_t pid : sorted_.all) {
      const Probe* python = python_at(pid);
      if (python != nullptr && python->has_joined) nominate(pid, Likelihood::kFramework);
    }
    if (sorted_.trainers.empty() && sorted_.stand_ins.empty()) sorted_.trainers = {root};
    for (const auto* leaves : {&sorted_.trainers, &sorted_.stand_ins}) {
      for (const pid_t leaf : *leaves) note_ancestors(leaf);
    }
    return sorted_;
  }

 private:
  enum class Likelihood : uint8_t { kProgram, kPython, kFramework };

  const Probe* python_at(pid_t pid) const {
    const auto found = pythons_.find(pid);
    return found == pythons_.end() ? nullptr : found->second;
  }

  std::vector<pid_t> tree_of(pid_t root) {
    std::vector<pid_t> tree{root};
    for (size_t next = 0; next < tree.size(); ++next) {
      const std::vector<pid_t>& children = children_[tree[next]];
      tree.insert(tree.end(), children.begin(), children.end());
    }
    return tree;
  }

  // Whether a Python below it has the better claim.
  bool yields(pid_t pid, const Probe* own) {
    if (own != nullptr && own->is_wrapper) return true;
    if (own != nullptr && own->has_framework && (own->spawned == 0 || own->has_joined))
      return false;
    const bool is_handled = own != nullptr && awaits_signal(pid, SIGTERM);
    if (is_handled && own->has_framework) return false;
    return std::ranges::any_of(tree_of(pid), [&](pid_t below) {
      const Probe* python = below == pid ? nullptr : python_at(below);
      return python != nullptr && (own == nullptr || python->has_framework ||
                                   (!is_handled && awaits_signal(below, SIGTERM)));
    });
  }

  void look_at(pid_t pid) {
    const Probe* python = python_at(pid);
    const std::string& name = by_pid_.at(pid)->name;
    if (yields(pid, python) ||
        (python == nullptr && (is_shell_process(pid) || only_starts_another(name)))) {
      for (const pid_t child : std::vector(children_[pid])) look_at(child);
    } else if (python != nullptr) {
      nominate(pid, python->has_framework ? Likelihood::kFramework : Likelihood::kPython);
    } else if (is_stand_in(pid)) {
      sorted_.stand_ins.push_back(pid);
    } else if (pid != sorted_.root && !is_mpi_launcher(name_of_parent(pid)) && reads_pipe(pid)) {
      sorted_.wrappers.push_back(pid);
    } else {
      nominate(pid, Likelihood::kProgram);
    }
  }

  std::string_view name_of_parent(pid_t pid) const {
    return by_pid_.at(by_pid_.at(pid)->parent)->name;
  }

  // A script that is run by its path has that for its name.
  static bool is_shell_process(pid_t pid) {
    const std::string program = try_read_link(format("/proc/{}/exe", pid)).value_or("");
    const std::string line = try_read_file(format("/proc/{}/cmdline", pid)).value_or("");
    return runs_lines(base_name(program)) || runs_lines(base_name(line.c_str()));
  }

  void nominate(pid_t pid, Likelihood likelihood) {
    if (likelihood < best_ || std::ranges::count(sorted_.trainers, pid) > 0) return;
    if (likelihood > std::exchange(best_, likelihood)) sorted_.trainers.clear();
    sorted_.trainers.push_back(pid);
  }

  void note_ancestors(pid_t pid) {
    while (pid != sorted_.root) {
      pid = by_pid_.at(pid)->parent;
      const Probe* python = python_at(pid);
      // A Python that is not known for a wrapper might start its next run.
      if (python != nullptr && !python->is_wrapper) continue;
      std::vector<pid_t>& kind =
          python == nullptr && is_shell_process(pid) ? sorted_.shells : sorted_.wrappers;
      if (std::ranges::count(kind, pid) == 0) kind.push_back(pid);
    }
  }

  std::unordered_map<pid_t, const Descendant*> by_pid_;
  std::unordered_map<pid_t, std::vector<pid_t>> children_;
  std::unordered_map<pid_t, const Probe*> pythons_;
  CommandProcesses sorted_;
  Likelihood best_ = Likelihood::kProgram;
};

}  // namespace

std::vector<CommandProcesses> sort_processes(const std::vector<pid_t>& roots,
                                             const std::vector<Descendant>& processes,
                                             const Probes* probes) {
  Sorter sorter(processes, probes);
  std::vector<CommandProcesses> sorted;
  sorted.reserve(roots.size());
  for (const pid_t root : roots) sorted.push_back(sorter.sort(root));
  return sorted;
}

bool is_mpi_launcher(std::string_view name) {
  return std::ranges::any_of(std::array{"mpirun", "mpiexec", "orte", "prte", "hydra_pmi_proxy"},
                             [&](const char* start) { return name.starts_with(start); });
}

}  // namespace covey
