#pragma once

// Just enough of the POSIX shell's grammar to put text into a script and to see what it runs.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace covey {

// One word that the shell reads as exactly `text`.
std::string shell_quote(std::string_view text);
std::string shell_join(const Strings& words);

// Builds a script from code and data, quoting each piece of data for the place where it lands.
class ShellScript {
 public:
  void append_code(std::string_view code);

  // Appends data that the shell will hand on unchanged. `next` is the code character that will
  // follow, or a space at the end. False where no quoting can do that; see place().
  [[nodiscard]] bool append_data(std::string_view data, char next);

  // Where the script ends now, in words: "inside backticks".
  std::string_view place() const;

  const std::string& text() const { return text_; }

 private:
  enum class Context : uint8_t {
    kCommands,
    kCase,  // Commands, among which `)` ends a pattern.
    kSingleQuotes,
    kDoubleQuotes,
    kBackticks,
    kExpansion,
    kArithmetic,
    kComment,
    kHereDocument,
  };
  struct HereDocument {
    std::string delimiter;
    bool quoted = false;
    bool strips_tabs = false;

    std::string_view as_read(std::string_view line) const;
  };

  size_t step(std::string_view code);
  size_t step_commands(std::string_view code);
  size_t step_substitution(std::string_view code);
  size_t read_here_delimiter(std::string_view code);
  void end_line();
  bool starts_keyword(std::string_view code, std::string_view keyword) const;
  bool follows_variable_name() const;
  std::string_view current_line() const;
  std::optional<std::string> quoted(std::string_view data, char next) const;

  std::string text_;
  std::vector<Context> stack_{Context::kCommands};
  std::vector<HereDocument> here_documents_;
  bool dangling_backslash_ = false;
};

// The words of each simple command in a script, with quotes removed and nothing expanded.
std::vector<Strings> shell_commands(std::string_view script);

// True if the script only starts one program, so that `exec` may go in front of it.
bool is_single_program(std::string_view script);

// For the name of a program that reads this grammar.
bool is_shell(std::string_view name);

// `NAME=value`, as the shell reads it before a command.
bool is_assignment(std::string_view word);

}  // namespace covey
