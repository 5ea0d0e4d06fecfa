#pragma once

// How a command describes itself. CLI11 does the parsing, in command.cc alone: it is slow to
// compile.

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/text.h"

namespace covey {

struct Argument {
  using Destination =
      std::variant<bool*, std::string*, std::optional<std::string>*, std::optional<int>*, Strings*>;

  std::string names;  // "-f,--follow", or "JOB" for a positional argument.
  Destination destination;
  std::string help;
  std::string value_name;
  bool required = false;
  int least = 0;  // For a number.

  bool takes_value() const { return !std::holds_alternative<bool*>(destination); }
};

class CliCommand {
 public:
  virtual ~CliCommand() = default;

  virtual std::vector<Argument> arguments() = 0;

  // Where the words after `--` go, for a command that takes them.
  virtual Strings* trailing_words() { return nullptr; }

  // Returns the exit code. May throw Error.
  virtual int run() = 0;
};

struct CommandEntry {
  std::string_view name;
  std::string_view summary;
  std::string_view examples;
  std::unique_ptr<CliCommand> (*make)();
};

template <typename Command>
std::unique_ptr<CliCommand> make_command() {
  return std::make_unique<Command>();
}

// Returns `word` if it is one of a command's `actions`, and otherwise throws Error.
std::string choose_action(std::string_view command, const std::string& word,
                          const Strings& actions);

// Splits a flag's NAME=VALUE. Throws Error.
std::pair<std::string, std::string> assignment(std::string_view flag, const std::string& text);

// Parses `words` and runs the command, or prints its help.
int run_command(const CommandEntry& entry, Strings words);

}  // namespace covey
