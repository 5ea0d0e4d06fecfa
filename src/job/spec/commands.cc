#include "job/spec/commands.h"

#include <algorithm>

#include "base/shell.h"

namespace covey {
namespace {

// Which shells there are is known only where it runs. Its argument is the script.
constexpr const char* kStrictShell =
    R"(command -v bash >/dev/null && exec bash --norc -eo pipefail -c "$1"; )"
    R"((set -o pipefail) 2>/dev/null && exec sh -eo pipefail -c "$1"; exec sh -ec "$1")";

// A reader such as `head` closes its pipe early, which fails the writer, and `yes` ends in no other
// way. So from there to the end of that pipe only the last command counts. Bash runs this before
// each part of a pipe.
constexpr std::string_view kAllowEarlyReaders =
    R"(if [ -z "${BASH_VERSION-}" ]; then ! (set +o pipefail) 2>/dev/null || set +o pipefail; )"
    R"(else set -T; trap 'case $BASH_COMMAND in )"
    R"(head | "head "* | "grep -"[qm]* | "grep -"?[qm]* | )"
    R"("sed "*[0-9/\;]q* | "awk "*exit* | yes | "yes "*) )"
    R"([[ ! -o pipefail ]] || covey_in_pipe=1; set +o pipefail;; *) )"
    R"([[ -z ${covey_in_pipe-} || $BASH_EXECUTION_STRING == )"
    R"(*\|*([[:space:]])${BASH_COMMAND%% *}* ]] || )"
    R"({ covey_in_pipe=; set -o pipefail; };; esac' DEBUG; fi; )";

bool has_early_reader(const std::string& script) {
  return contains(script, "|") &&
         std::ranges::any_of(split(script, '|'), [](const std::string& part) {
           return contains(part, "yes") ||
                  std::ranges::any_of(
                      std::array{"head", "grep -", "sed ", "awk "},
                      [&](const char* start) { return trim(part).starts_with(start); });
         });
}

// Each simple command, with the scripts inside `sh -c` opened up.
void collect_commands(const Strings& words, int depth, Wrappers wrappers,
                      std::vector<Strings>& commands) {
  const auto shell = std::ranges::find_if(words, is_shell, base_name);
  auto flag = std::find_if(shell, words.end(), [](const std::string& word) {
    return word.starts_with('-') && !word.starts_with("--") && contains(word, "c");
  });
  if (depth > 3 || flag == words.end() || flag + 1 == words.end()) {
    commands.push_back(words);
    return;
  }
  if (wrappers == Wrappers::kKept && shell != words.begin())
    commands.emplace_back(words.begin(), shell);
  const std::string_view script = strict_script_in(words).value_or(flag[1]);
  for (const Strings& inner : shell_commands(script))
    collect_commands(inner, depth + 1, wrappers, commands);
}

}  // namespace

std::optional<std::string_view> strict_script_in(const Strings& words) {
  if (words.size() < 3 || words[words.size() - 3] != kStrictShell) return std::nullopt;
  const std::string_view script = words.back();
  return script.substr(script.starts_with(kAllowEarlyReaders) ? kAllowEarlyReaders.size() : 0);
}

bool may_handle_failures(std::string_view script) {
  return contains(script, "||") || contains(script, "set +") ||
         std::ranges::any_of(shell_commands(script), [](const Strings& words) {
           return std::ranges::any_of(words, [](const std::string& word) {
             return is_among(word, {"if", "while", "until", "!"});
           });
         });
}

Strings Command::to_argv() const {
  if (script.empty()) return argv;
  Strings words = shell;
  if (shell.empty() && is_single_program(script)) words = {"sh", "-c"};
  if (words.empty()) {
    return {"sh", "-c", kStrictShell, "sh",
            has_early_reader(script) ? std::string(kAllowEarlyReaders) + script : script};
  }
  words.push_back(script);
  return words;
}

Strings Command::to_exec() const {
  Strings words = to_argv();
  if (is_single_program(script) && is_shell(base_name(words.front())))
    words.back() = "exec " + std::string(trim(script));
  return words;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::vector<Strings> programs_of(const Command& command, Wrappers wrappers) {
  std::vector<Strings> commands;
  collect_commands(command.to_argv(), 0, wrappers, commands);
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
