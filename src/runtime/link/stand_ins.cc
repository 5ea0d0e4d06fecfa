#include "runtime/link/stand_ins.h"

#include <unistd.h>

#include <algorithm>

#include "runtime/agent/command_socket.h"
#include "runtime/link/far_shell.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

// The file has a line "KEY ADDRESS" for each command socket.
std::optional<std::string> find_command_socket(const std::string& file, const std::string& key) {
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
  auto command_socket = find_command_socket(words.front() + "/doors", host);
  // A pod goes by its name under several domains, which on one machine are all in the hosts file.
  if (!command_socket && (contains(try_read_file("/etc/hosts").value_or(""), " " + host + " ") ||
                          contains(host + ".", ".svc."))) {
    command_socket = find_command_socket(words.front() + "/doors", host.substr(0, host.find('.')));
  }
  if (!command_socket) become_real_ssh(words);
  skip_ssh_options(++word, words.end());
  const std::string script =
      word == words.end() ? "exec sh" : join(Strings(word, words.end()), " ");
  if (!command_socket->starts_with('@'))
    return run_behind_remote_command_socket(*command_socket, script);
  return knock(*command_socket, RunCommand{script}, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
}

int stand_in_for_rank(const Strings& words) {
  std::optional<std::string> rank;
  for (const char* name : {"PMI_RANK", "PMI_ID", "OMPI_COMM_WORLD_RANK", "PMIX_RANK"}) {
    if (!rank) rank = get_env(name);
  }
  const auto command_socket = rank ? find_command_socket(words.front(), *rank) : std::nullopt;
  if (!rank || !command_socket)
    throw Error("this mpirun gives no rank in PMIX_RANK, PMI_RANK or PMI_ID");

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
  return knock(*command_socket, request, descriptors);
}

}  // namespace covey
