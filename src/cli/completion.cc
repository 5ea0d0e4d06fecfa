// A shell's script only passes the words to `covey __complete`, so it never goes out of date.

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/profiles.h"
#include "cli/terminal.h"
#include "job/frameworks/registry.h"
#include "runtime/store/store.h"
#include "system/os/system.h"
#include "targets/registry.h"

namespace covey {
namespace {

constexpr std::string_view kBashScript = R"script(_covey() {
  mapfile -t COMPREPLY < <(covey __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _covey covey
)script";

constexpr std::string_view kZshScript = R"script(#compdef covey
_covey() {
  local -a found
  found=(${(f)"$(covey __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _covey ]]; then _covey; else compdef _covey covey; fi
)script";

constexpr std::string_view kFishScript = R"script(function __covey_complete
    set -l word (commandline -ct)
    covey __complete (commandline -opc)[2..] "$word" 2>/dev/null | string match '*'
    or __fish_complete_path "$word"
end
complete -c covey -f -a '(__covey_complete)'
)script";

Strings recent_jobs() {
  constexpr size_t kMostOffered = 40;
  Strings words{"last"};
  const auto take = [&](const Json& job, const JobCursor&) {
    words.push_back(job.at("id"));
    // A shell would have to quote any other.
    if (only_alphanumeric_or(job.value("name", ""), "-_.")) words.push_back(job.at("name"));
    return words.size() < kMostOffered;
  };
  // A server may be slow to answer, or away.
  if (!get_env("COVEY_SERVER")) Store(default_home()).list({}, take, [](const std::string&) {});
  return words;
}

// Empty leaves the shell to offer files.
Strings values_for(std::string_view command, const Argument& argument) {
  static const std::map<std::string, std::string> known{
      {"server ACTION", "start stop status reset token"},
      {"queue ACTION", "list create set close open delete"},
      {"schedule ACTION", "list pause resume delete"},
      {"template ACTION", "list save show delete"},
      {"pool ACTION", "start join status logs leave stop key connect"},
      {"completion SHELL", "bash zsh fish"},
      {"convert --to",
       "covey kubeflow volcano submarine " +
           replace_all(replace_all(driver_names_in_words(true), ",", ""), " or ", " ")},
      {"server --policy", "fair fifo"},
      {"simulate --policy", "fair fifo"}};
  const std::string name = split(argument.names, ',').back();
  if (name.starts_with("JOB")) return recent_jobs();
  if (name == "--on") return target_names();
  if (name == "--framework") return framework_names();
  if (name == "--state") return split(lower(join(names_of(Phase{}), " ")), ' ');
  const auto found = known.find(format("{} {}", command, name));
  return found == known.end() ? Strings() : split(found->second, ' ');
}

// `words` are all that are typed after the command, with the unfinished one last.
Strings candidates_in(const CommandEntry& entry, std::span<const std::string> words) {
  const auto command = entry.make();
  const std::vector<Argument> arguments = command->arguments();
  std::vector<const Argument*> places;
  Strings options{"--help"};
  for (const Argument& argument : arguments) {
    if (!argument.names.starts_with('-')) places.push_back(&argument);
    if (argument.names.starts_with('-')) options.push_back(split(argument.names, ',').back());
  }
  size_t place = 0;
  const Argument* awaiting_value = nullptr;
  for (const std::string& word : words.first(words.size() - 1)) {
    if (word == "--") return {};
    if (word == "=") continue;  // bash cuts --on=slurm into three.
    if (std::exchange(awaiting_value, nullptr) != nullptr) continue;
    if (!word.starts_with('-')) ++place;
    for (const Argument& argument : arguments) {
      if (word.starts_with('-') && argument.takes_value() &&
          std::ranges::count(split(argument.names, ','), word) > 0)
        awaiting_value = &argument;
    }
  }
  if (awaiting_value != nullptr) return values_for(entry.name, *awaiting_value);
  if (words.back().starts_with('-')) return options;
  if (!places.empty() && places.back()->names == "JOB") place = std::min(place, places.size() - 1);
  return place < places.size() ? values_for(entry.name, *places[place]) : Strings();
}

class CompletionCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {{"SHELL", &shell_, "bash, zsh or fish", "", true}};
  }

  int run() override {
    const std::string shell = choose_action("completion", shell_, {"bash", "zsh", "fish"});
    const std::map<std::string, std::string_view> scripts{
        {"bash", kBashScript}, {"zsh", kZshScript}, {"fish", kFishScript}};
    print_data(scripts.at(shell));
    return kExitSuccess;
  }

 private:
  std::string shell_;
};

}  // namespace

int complete_words(const Strings& words) {
  Strings candidates;
  if (words.size() == 1) {
    for (const CommandEntry* entry : all_commands()) candidates.emplace_back(entry->name);
  } else if (const CommandEntry* entry = find_command(words.front())) {
    candidates = candidates_in(*entry, std::span(words).subspan(1));
  }
  for (const std::string& word : std::set(candidates.begin(), candidates.end())) {
    if (word.starts_with(words.back())) print_data(word + "\n");
  }
  return kExitSuccess;
}

const CommandEntry kCompletionCommand{
    "completion", "Print the script that completes covey's words in a shell",
    "  source <(covey completion bash)\n"
    "  covey completion fish > ~/.config/fish/completions/covey.fish",
    make_command<CompletionCommand>};

}  // namespace covey
