#include "remote/stand_ins.h"

#include <unistd.h>

#include <algorithm>

#include "agent/door.h"
#include "os/file.h"
#include "os/system.h"
#include "remote/far_shell.h"

namespace covey {
namespace {

// The file has a line "KEY ADDRESS" for each door.
std::optional<std::string> find_door(const std::string& file, const std::string& key) {
  for (const std::string& line : split(read_file(file), '\n')) {
    if (line.starts_with(key + " ")) return line.substr(key.size() + 1);
  }
  return std::nullopt;
}

// Moves `word` past ssh's options, and their values.
void skip_ssh_options(Strings::const_iterator& word, Strings::const_iterator end) {
  while (word != end && word->starts_with('-')) {
    const std::string& option = *word++;
    if (option == "--") return;
    const size_t takes_value = option.find_first_of("BbcDEeFIiJLlmOoPpQRSWw");
    if (takes_value == option.size() - 1 && word != end) ++word;
  }
}

[[noreturn]] void become_real_ssh(const Strings& words) {
  Strings path = split(get_env("PATH").value_or(""), ':');
  std::erase(path, words.front() + "/bin");
  const auto ssh = find_program("ssh", join(path, ":"));
  if (!ssh)
    throw Error("ssh: that host is not a replica of this job, and no ssh is installed", 255);
  Strings argv = words;
  argv.front() = *ssh;
  replace_with(argv);
}

}  // namespace

int stand_in_for_ssh(const Strings& words) {
  auto word = words.begin() + 1;
  skip_ssh_options(word, words.end());
  if (word == words.end()) become_real_ssh(words);
  const std::string host = word->substr(word->find('@') + 1);
  auto door = find_door(words.front() + "/doors", host);
  // A pod goes by its name under several domains, which on one machine are all in the hosts file.
  if (!door && (contains(try_read_file("/etc/hosts").value_or(""), " " + host + " ") ||
                contains(host + ".", ".svc."))) {
    door = find_door(words.front() + "/doors", host.substr(0, host.find('.')));
  }
  if (!door) become_real_ssh(words);
  skip_ssh_options(++word, words.end());
  const std::string script =
      word == words.end() ? "exec sh" : join(Strings(word, words.end()), " ");
  if (!door->starts_with('@')) return run_behind_far_door(*door, script);
  return knock(*door, RunCommand{script}, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
}

int stand_in_for_rank(const Strings& words) {
  std::optional<std::string> rank;
  for (const char* name : {"PMI_RANK", "PMI_ID", "OMPI_COMM_WORLD_RANK", "PMIX_RANK"}) {
    if (!rank) rank = get_env(name);
  }
  const auto door = rank ? find_door(words.front(), *rank) : std::nullopt;
  if (!rank || !door) throw Error("this mpirun gives no rank in PMIX_RANK, PMI_RANK or PMI_ID");

  ReleaseRank request{static_cast<int>(parse_integer(*rank).value_or(0))};
  std::vector<int> descriptors;
  for (std::string& entry : current_environment()) {
    // MPICH's launcher is reached through an inherited socket rather than an address.
    if (entry.starts_with("PMI_FD=")) {
      descriptors.push_back(static_cast<int>(parse_integer(entry.substr(7)).value_or(-1)));
      entry = "PMI_FD=3";
    }
    // The rest, such as PATH and the GPUs, is the rank's own replica's to say.
    const std::string name = entry.substr(0, entry.find('='));
    if (std::ranges::any_of(std::array{"MPI", "PMI", "PRTE_", "OPAL_", "HYDRA_", "HWLOC_"},
                            [&](const char* part) { return contains(name, part); })) {
      request.environment.push_back(std::move(entry));
    }
  }
  return knock(*door, request, descriptors);
}

}  // namespace covey
