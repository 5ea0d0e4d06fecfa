#include "base/shell.h"

#include <algorithm>
#include <utility>

namespace covey {
namespace {

bool is_one_of(char c, std::string_view characters) {
  return characters.find(c) != std::string_view::npos;
}

std::string escape_each(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) {
    if (is_one_of(c, special)) result += '\\';
    result += c;
  }
  return result;
}

std::string single_quoted(std::string_view text) {
  return "'" + replace_all(text, "'", "'\\''") + "'";
}

bool is_plain(std::string_view text) {
  return !text.empty() && only_alphanumeric_or(text, "_./:@%+,-");
}

// Moves one quoted or escaped part, or one character, from `script` to `word`.
void take_word_part(std::string_view& script, std::string& word) {
  const char first = script.front();
  script.remove_prefix(1);
  const auto take_one = [&] {
    word += script.front();
    script.remove_prefix(1);
  };
  if (first == '\\') {
    if (!script.empty()) take_one();
  } else if (first == '\'' || first == '"') {
    while (!script.empty() && script.front() != first) {
      if (first == '"' && script.size() > 1 && script[0] == '\\' &&
          is_one_of(script[1], "\"\\$`")) {
        script.remove_prefix(1);
      }
      take_one();
    }
    if (!script.empty()) script.remove_prefix(1);
  } else {
    word += first;
  }
}

struct Scan {
  std::vector<Strings> commands;
  bool has_operators = false;
};

Scan scan(std::string_view script) {
  constexpr std::string_view kOperators = ";&|()\n`";
  Scan result;
  Strings words;
  const auto end_command = [&] {
    if (!words.empty()) result.commands.push_back(std::exchange(words, {}));
  };
  while (!script.empty()) {
    if (script.starts_with("\\\n")) {
      script.remove_prefix(2);
    } else if (is_one_of(script.front(), " \t")) {
      script.remove_prefix(1);
    } else if (script.front() == '#') {
      script.remove_prefix(std::min(script.find('\n'), script.size()));
    } else if (is_one_of(script.front(), kOperators)) {
      script.remove_prefix(1);
      result.has_operators = true;
      end_command();
    } else {
      std::string& word = words.emplace_back();
      const auto continues = [&](char c) {
        if (c == '&') return word.ends_with('>') || word.ends_with('<');  // 2>&1
        return !is_one_of(c, kOperators) && !is_one_of(c, " \t");
      };
      while (!script.empty() && continues(script.front())) take_word_part(script, word);
    }
  }
  end_command();
  return result;
}

}  // namespace

std::string shell_quote(std::string_view text) {
  const bool option = text.starts_with('-') && only_alphanumeric_or(text, "_./:@%+,-=");
  return is_plain(text) || option ? std::string(text) : single_quoted(text);
}

std::string shell_join(const Strings& words) {
  Strings quoted;
  for (const std::string& word : words) quoted.push_back(shell_quote(word));
  return join(quoted, " ");
}

void ShellScript::append_code(std::string_view code) {
  while (!code.empty()) {
    const size_t size = std::min(step(code), code.size());
    text_ += code.substr(0, size);
    code.remove_prefix(size);
  }
}

// Each step function updates the context for the token at the start of `code`, and returns its
// size.
size_t ShellScript::step(std::string_view code) {
  const Context context = stack_.back();
  const char c = code.front();
  const auto close_on = [&](char closer) {
    if (c == closer) stack_.pop_back();
    return c == closer;
  };
  dangling_backslash_ = false;
  if (context == Context::kSingleQuotes) {
    close_on('\'');
    return 1;
  }
  if (context == Context::kComment) {
    if (close_on('\n')) end_line();
    return 1;
  }
  if (context == Context::kHereDocument) {
    const HereDocument& document = here_documents_.front();
    if (c == '\n' && document.as_read(current_line()) == document.delimiter) {
      here_documents_.erase(here_documents_.begin());
      if (here_documents_.empty()) stack_.pop_back();
      return 1;
    }
    if (document.quoted) return 1;
  }
  if (c == '\\') {
    dangling_backslash_ = code.size() == 1;
    return 2;
  }
  switch (context) {
    case Context::kBackticks:
      close_on('`');
      return 1;
    case Context::kArithmetic:
      if (c == '(') stack_.push_back(Context::kArithmetic);
      close_on(')');
      return 1;
    case Context::kDoubleQuotes:
      return close_on('"') ? 1 : step_substitution(code);
    case Context::kExpansion:
      return close_on('}') ? 1 : step_substitution(code);
    case Context::kHereDocument:
      return step_substitution(code);
    default:
      return step_commands(code);
  }
}

size_t ShellScript::step_substitution(std::string_view code) {
  if (code.starts_with("$((")) {
    stack_.insert(stack_.end(), 2, Context::kArithmetic);
    return 3;
  }
  if (code.starts_with("$(") || code.starts_with("${")) {
    stack_.push_back(code[1] == '(' ? Context::kCommands : Context::kExpansion);
    return 2;
  }
  if (code.starts_with('`')) stack_.push_back(Context::kBackticks);
  return 1;
}

size_t ShellScript::step_commands(std::string_view code) {
  if (code.starts_with("<<<")) return 3;
  if (code.starts_with("<<")) return read_here_delimiter(code);
  const char c = code.front();
  if (c == '\'') stack_.push_back(Context::kSingleQuotes);
  if (c == '"') stack_.push_back(Context::kDoubleQuotes);
  if (c == '(') stack_.push_back(Context::kCommands);
  if (starts_keyword(code, "case")) stack_.push_back(Context::kCase);
  const bool closes = stack_.back() == Context::kCase ? starts_keyword(code, "esac") : c == ')';
  if (closes && stack_.size() > 1) stack_.pop_back();
  if (c == '#' && (text_.empty() || is_one_of(text_.back(), " \t\n;&|("))) {
    stack_.push_back(Context::kComment);
  }
  if (c == '\n') end_line();
  return step_substitution(code);
}

size_t ShellScript::read_here_delimiter(std::string_view code) {
  std::string_view rest = code.substr(code.starts_with("<<-") ? 3 : 2);
  take_while(rest, " \t");
  HereDocument& document = here_documents_.emplace_back();
  document.strips_tabs = code.starts_with("<<-");
  while (!rest.empty() && !is_one_of(rest.front(), " \t\n;&|()<>")) {
    document.quoted = document.quoted || is_one_of(rest.front(), "'\"\\");
    take_word_part(rest, document.delimiter);
  }
  return code.size() - rest.size();
}

void ShellScript::end_line() {
  if (here_documents_.empty()) return;
  if (std::ranges::find(stack_, Context::kHereDocument) == stack_.end()) {
    stack_.push_back(Context::kHereDocument);
  }
}

std::string_view ShellScript::current_line() const {
  return std::string_view(text_).substr(text_.rfind('\n') + 1);
}

std::string_view ShellScript::HereDocument::as_read(std::string_view line) const {
  if (strips_tabs) take_while(line, "\t");
  return line;
}

// A word is a keyword only where a command could start.
bool ShellScript::starts_keyword(std::string_view code, std::string_view keyword) const {
  if (!code.starts_with(keyword) || code.size() == keyword.size() ||
      !is_one_of(code[keyword.size()], " \t\n;&|)<>")) {
    return false;
  }
  std::string_view before = text_;
  before = before.substr(0, before.find_last_not_of(" \t") + 1);
  const std::string word(before.substr(before.find_last_of(" \t\n;&|()") + 1));
  return word.empty() || (before.size() < text_.size() &&
                          contains(" ! { do elif else if then until while ", " " + word + " "));
}

bool ShellScript::follows_variable_name() const {
  const auto before = std::find_if_not(text_.rbegin(), text_.rend(), is_word_character);
  return before != text_.rend() && *before == '$';
}

std::optional<std::string> ShellScript::quoted(std::string_view data, char next) const {
  if (dangling_backslash_) return std::nullopt;
  switch (stack_.back()) {
    case Context::kCommands:
    case Context::kCase:
      // Unquoted, `2` before `>` would name a descriptor and `b` after `$a` another variable.
      if (is_plain(data) && !is_one_of(next, "<>=") && !follows_variable_name()) {
        return std::string(data);
      }
      return single_quoted(data);
    case Context::kSingleQuotes:
      return replace_all(data, "'", "'\\''");
    case Context::kDoubleQuotes:
      return (follows_variable_name() ? "\"\"" : "") + escape_each(data, "\"\\$`");
    case Context::kComment:
      return replace_all(data, "\n", " ");
    case Context::kHereDocument: {
      const HereDocument& document = here_documents_.front();
      const std::string line = std::string(document.as_read(current_line())).append(data);
      const bool could_end_it = contains(data, "\n") || line == document.delimiter ||
                                document.delimiter.starts_with(line + next);
      // dash drops a byte that is not ASCII if the line so far could have been the delimiter.
      const auto differs = std::ranges::mismatch(line, document.delimiter).in1;
      const bool loses_byte = differs != line.begin() && differs != line.end() &&
                              static_cast<unsigned char>(*differs) >= 0x80;
      if (could_end_it || loses_byte || document.as_read(line) != line) return std::nullopt;
      if (!document.quoted && follows_variable_name()) return std::nullopt;
      return document.quoted ? std::string(data) : escape_each(data, "\\$`");
    }
    case Context::kArithmetic:
      return parse_integer(data) ? std::optional<std::string>(data) : std::nullopt;
    default:
      if (!is_plain(data) || follows_variable_name()) return std::nullopt;
      return std::string(data);
  }
}

bool ShellScript::append_data(std::string_view data, char next) {
  const std::optional<std::string> safe = quoted(data, next);
  if (safe) text_ += *safe;
  return safe.has_value();
}

std::string_view ShellScript::place() const {
  if (dangling_backslash_) return "after a backslash";
  switch (stack_.back()) {
    case Context::kBackticks:
      return "inside backticks";
    case Context::kExpansion:
      return "inside ${...}";
    case Context::kArithmetic:
      return "inside $((...))";
    case Context::kHereDocument:
      return "inside a here-document";
    default:
      return "here";
  }
}

std::vector<Strings> shell_commands(std::string_view script) { return scan(script).commands; }

bool is_shell(std::string_view name) {
  return name == "sh" || name == "bash" || name == "dash" || name == "zsh" || name == "ash";
}

bool is_assignment(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != std::string_view::npos && equals > 0 &&
         only_alphanumeric_or(word.substr(0, equals), "_");
}

bool is_single_program(std::string_view script) {
  constexpr std::string_view kBuiltIns =
      " . : alias bg break case cd command continue echo eval exec exit export fg for getopts hash "
      "if jobs kill local printf pwd read readonly return set shift source test time times trap "
      "type ulimit umask unalias unset until wait while ";
  const Scan result = scan(trim(script));
  if (result.has_operators || result.commands.size() != 1) return false;
  const std::string& program = result.commands.front().front();
  return is_plain(program) && !program.starts_with('-') &&
         !contains(kBuiltIns, " " + program + " ");
}

}  // namespace covey
