#include "spec/commands.h"

#include <algorithm>

#include "base/shell.h"

namespace covey {
namespace {

// Each simple command, with the scripts inside `sh -c` opened up.
void collect_commands(const Strings& words, int depth, std::vector<Strings>& commands) {
  const auto shell = std::ranges::find_if(words, [](const std::string& word) {
    return is_among(base_name(word), {"sh", "bash", "dash", "zsh", "ash"});
  });
  const auto flag = std::find_if(shell, words.end(), [](const std::string& word) {
    return word.starts_with('-') && !word.starts_with("--") && contains(word, "c");
  });
  if (depth > 3 || flag == words.end() || flag + 1 == words.end()) {
    commands.push_back(words);
    return;
  }
  for (const Strings& inner : shell_commands(*(flag + 1))) {
    collect_commands(inner, depth + 1, commands);
  }
}

}  // namespace

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::vector<Strings> programs_of(const Command& command) {
  std::vector<Strings> commands;
  collect_commands(command.to_argv(), 0, commands);
  return commands;
}

bool only_runs_sshd(const Command& command) {
  bool serves = false;
  for (Strings& words : programs_of(command)) {
    if (words.empty()) continue;
    if (words.size() > 1 && is_among(words.front(), {"exec", "sudo"})) words.erase(words.begin());
    const std::string_view program = base_name(words.front());
    const bool starts_sshd =
        program == "sshd" || words.front().ends_with("init.d/ssh") ||
        (program == "service" && words.size() > 1 && words[1].starts_with("ssh"));
    serves = serves || starts_sshd;
    if (!starts_sshd && !is_among(program, {"mkdir", "ssh-keygen", "chmod", "sleep", "tail", "set",
                                            "wait", "true"})) {
      return false;
    }
  }
  return serves;
}

}  // namespace covey
