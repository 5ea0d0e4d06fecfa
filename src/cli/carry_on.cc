#include "cli/carry_on.h"

#include "base/format.h"
#include "base/overloaded.h"
#include "base/shell.h"
#include "base/utf8.h"
#include "runtime/store/record.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

// A flag that is set has one, which is empty.
Strings given_values(const Argument& argument) {
  return std::visit(
      Overloaded{[](const bool* flag) { return Strings(*flag ? 1 : 0); },
                 [](const std::string* text) { return text->empty() ? Strings() : Strings{*text}; },
                 [](const std::optional<std::string>* text) {
                   return text->has_value() ? Strings{text->value()} : Strings();
                 },
                 [](const std::optional<int>* number) {
                   return number->has_value() ? Strings{std::to_string(number->value())}
                                              : Strings();
                 },
                 [](const Strings* list) { return *list; }},
      argument.destination);
}

// `--env TOKEN=$TOKEN` is given back as it was typed, since the line is printed.
std::string variable_as_typed(const std::string& text) {
  const std::string name = text.substr(0, text.find('='));
  const bool is_passed_on = is_assignment(text) && get_env(name) == text.substr(name.size() + 1);
  return is_passed_on ? format("{0}=\"${0}\"", name) : shell_quote(text);
}

}  // namespace

std::string carry_on_line(std::string_view verb, const std::vector<Argument>& arguments,
                          const Strings& command) {
  std::string file;
  std::string flags;
  for (const Argument& argument : arguments) {
    const std::string name = split(argument.names, ',').back();
    // A job of a sweep carries on alone.
    if (name == "--output" || name == "--sweep" || name == "--parallel" || name == "--json" ||
        name == "--after")
      continue;
    for (const std::string& value : given_values(argument)) {
      if (!name.starts_with('-')) {
        if (value == "-" || value.starts_with("/dev/")) return {};
        file = " " + shell_quote(value);
      } else if (!argument.takes_value()) {
        flags += " " + name;
      } else {
        flags += format(" {}{}{}", name, value.starts_with('-') ? "=" : " ",
                        name == "--env" ? variable_as_typed(value) : shell_quote(value));
      }
    }
  }
  const std::string line =
      format("cd {} && covey {}{} --output {}{}{}", shell_quote(absolute_path(".")), verb, file,
             kIdToCome, flags, command.empty() ? "" : " -- " + shell_join(command));
  // JSON would change other bytes.
  return valid_utf8_size(line) == line.size() ? line : "";
}

}  // namespace covey
