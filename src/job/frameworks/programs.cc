#include "job/frameworks/programs.h"

#include <algorithm>

#include "base/shell.h"
#include "job/spec/commands.h"

namespace covey {
namespace {

bool is_python(std::string_view word) {
  const std::string_view name = base_name(word);
  return name.starts_with("python") &&
         name.find_first_not_of("0123456789.", 6) == std::string::npos;
}

bool names_launcher(const Strings& words, size_t at) {
  const std::string_view name = base_name(words[at]);
  const std::string_view next = at + 1 < words.size() ? words[at + 1] : std::string_view();
  return is_among(name,
                  {"torchrun", "deepspeed", "horovodrun", "fleetrun", "orterun", "prterun"}) ||
         name.starts_with("mpirun") || name.starts_with("mpiexec") ||
         (name == "accelerate" && next == "launch") ||
         (is_among(name, {"tune", "colossalai", "fabric"}) && next == "run");
}

bool runs_launcher_module(const Strings& words, size_t python) {
  for (size_t at = python + 1; at + 1 < words.size() && words[at].starts_with('-'); ++at) {
    if (is_among(words[at], {"-W", "-X"})) {
      ++at;
      continue;
    }
    if (words[at] != "-m") continue;
    return is_among(words[at + 1], {"torch.distributed.run", "torch.distributed.launch",
                                    "paddle.distributed.launch", "accelerate.commands.launch",
                                    "deepspeed.launcher.runner"});
  }
  return false;
}

}  // namespace

std::optional<std::string> python_named_in(const Command& command) {
  for (const Strings& words : programs_of(command)) {
    const auto python = std::ranges::find_if(words, is_python);
    if (python != words.end() && only_alphanumeric_or(*python, "/._-+@ ")) return *python;
  }
  return std::nullopt;
}

std::string python_of(const Command& command) {
  return python_named_in(command).value_or("python3");
}

std::string tool_beside(const Command& command, const std::string& tool) {
  const std::string python = python_of(command);
  return python.substr(0, python.rfind('/') + 1) + tool;
}

std::string launcher_of(const Command& command) {
  for (const Strings& words : programs_of(command, Wrappers::kKept)) {
    const auto program = std::ranges::find_if_not(words, is_assignment);
    if (program == words.end()) continue;
    // After one of these, the real program may be any later word.
    const bool wrapped =
        is_among(base_name(*program),
                 {"exec",    "env",        "time", "nice",   "nohup", "timeout", "stdbuf",
                  "numactl", "taskset",    "uv",   "poetry", "pixi",  "pdm",     "conda",
                  "mamba",   "micromamba", "nsys", "then",   "else",  "do",      "{"});
    for (auto at = static_cast<size_t>(program - words.begin()); at < words.size(); ++at) {
      if (names_launcher(words, at) || (is_python(words[at]) && runs_launcher_module(words, at)))
        return std::string(base_name(words[at]));
      if (is_python(words[at]) || !wrapped) break;
    }
  }
  return {};
}

}  // namespace covey
