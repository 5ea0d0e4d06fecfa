#include "cli/command.h"

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/format.h"
#include "base/overloaded.h"
#include "cli/terminal.h"
#include "job/spec/diagnostics.h"

namespace covey {
namespace {

CLI::Option* declare(CLI::App& app, const Argument& argument) {
  const auto on_text = [&](const std::function<void(const std::string&)>& take) {
    return app.add_option_function<std::string>(argument.names, take, argument.help);
  };
  return std::visit(
      Overloaded{
          [&](bool* flag) { return app.add_flag(argument.names, *flag, argument.help); },
          [&](Strings* list) {
            const bool positional = !argument.names.starts_with('-');
            return app.add_option(argument.names, *list, argument.help)
                ->allow_extra_args(positional);
          },
          [&](std::optional<int>* number) {
            return on_text([&argument, number](const std::string& text) {
              const auto value = parse_integer(text);
              if (!value || *value < argument.least || *value > std::numeric_limits<int>::max()) {
                throw Error(format("{} expects a whole number{}, found {}",
                                   argument.names.substr(0, argument.names.find(',')),
                                   argument.least < 0 ? "" : format(" from {} up", argument.least),
                                   quote(text)));
              }
              *number = static_cast<int>(*value);
            });
          },
          [&](auto* text) { return on_text([text](const std::string& value) { *text = value; }); }},
      argument.destination);
}

std::string explain_extras(const CLI::App& app, const std::vector<Argument>& arguments,
                           bool takes_command) {
  const Strings extras = app.remaining();
  const auto is_given = [&](const char* name) {
    const CLI::Option* option = app.get_option_no_throw(name);
    return option != nullptr && option->count() > 0;
  };
  if (takes_command && !extras.front().starts_with('-')) {
    if (contains(extras.front(), "="))
      return format("unexpected argument {}; a parameter goes after --set", quote(extras.front()));
    if (is_given("--sweep"))
      return format(
          "unexpected argument {}; commas join a sweep's values, like: --sweep lr=0.1,0.01",
          quote(extras.front()));
    return format("unexpected argument {}; a command goes after --, like: -- python train.py",
                  quote(extras.front()));
  }
  const auto option = std::ranges::find_if(
      extras, [](const std::string& word) { return word.size() > 1 && word.starts_with('-'); });
  if (option == extras.end()) return "unexpected argument " + quote(extras.front());
  Strings names;
  for (const Argument& argument : arguments) {
    for (std::string& name : split(argument.names, ',')) {
      if (name.starts_with("--")) names.push_back(std::move(name));
    }
  }
  const std::string name = option->substr(0, option->find('='));
  if (takes_command && name == "--sweep")
    return "--sweep is for `covey submit`, which queues its jobs";
  const auto near = nearest(name, names);
  if (takes_command && !near && name.starts_with("--") && is_given("FILE"))
    return format("unknown option {}; a parameter is set like: --set {}=VALUE", quote(*option),
                  name.substr(2));
  return format("unknown option {}{}", quote(*option), near ? "; did you mean " + *near + "?" : "");
}

}  // namespace

std::pair<std::string, std::string> assignment(std::string_view flag, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw Error(format("{} expects NAME=VALUE, found {}", flag, quote(text)));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::string choose_action(std::string_view command, const std::string& word,
                          const Strings& actions) {
  if (std::ranges::count(actions, word) > 0) return word;
  if (word == "ls" && std::ranges::count(actions, "list") > 0) return "list";
  if (word == "rm" && std::ranges::count(actions, "delete") > 0) return "delete";
  throw Error(
      format("`covey {}` has no action {}; {}", command, quote(word), suggest(word, actions)));
}

int run_command(const CommandEntry& entry, Strings words) {
  const std::unique_ptr<CliCommand> command = entry.make();
  const auto dashes = std::ranges::find(words, "--");
  if (Strings* trailing = command->trailing_words(); trailing != nullptr && dashes != words.end()) {
    trailing->assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  CLI::App app(std::string(entry.summary), format("covey {}", entry.name));
  app.footer(format("Examples:\n{}", entry.examples));
  app.allow_extras();
  const std::vector<Argument> arguments = command->arguments();
  for (const Argument& argument : arguments) {
    declare(app, argument)->type_name(argument.value_name)->required(argument.required);
  }
  std::string problem;
  try {
    std::ranges::reverse(words);
    app.parse(words);
    if (app.remaining_size() > 0) {
      problem = explain_extras(app, arguments, command->trailing_words() != nullptr);
    }
  } catch (const CLI::CallForHelp&) {
    print_data(app.help());
    return kExitSuccess;
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }
  if (!problem.empty()) throw Error(format("{}\nSee `covey {} --help`.", problem, entry.name));
  return command->run();
}

}  // namespace covey
