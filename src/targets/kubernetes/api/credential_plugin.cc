#include "targets/kubernetes/api/credential_plugin.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <mutex>

#include "base/base64.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

// With no terminal, nobody may be there to answer. Device codes last no longer than this.
constexpr Duration kUnattendedPatience = std::chrono::minutes(15);
constexpr size_t kLargestCredential = size_t{1} << 20U;
constexpr size_t kPluginErrorsKept = 1000;

Json cluster_for_plugin(const Kubeconfig& config) {
  Json cluster{{"server", config.server}};
  if (!config.server_name.empty()) cluster["tls-server-name"] = config.server_name;
  if (config.skips_verification) cluster["insecure-skip-tls-verify"] = true;
  if (!config.authorities.empty())
    cluster["certificate-authority-data"] = encode_base64(config.authorities);
  if (!config.proxy.empty()) cluster["proxy-url"] = config.proxy;
  const std::string& settings = config.plugin.cluster_settings;
  cluster["config"] = settings.empty() ? Json() : Json::parse(settings);
  return cluster;
}

Strings environment_for_plugin(const Kubeconfig& config, bool is_interactive) {
  Json request{{"kind", "ExecCredential"},
               {"apiVersion", config.plugin.api_version},
               {"spec", {{"interactive", is_interactive}}}};
  if (config.plugin.wants_cluster) request["spec"]["cluster"] = cluster_for_plugin(config);
  Strings own = config.plugin.environment;
  own.push_back("KUBERNETES_EXEC_INFO=" + dump(request));
  Strings environment = current_environment();
  for (std::string& entry : own) {
    const std::string name = entry.substr(0, entry.find('=') + 1);
    std::erase_if(environment, [&](const std::string& old) { return old.starts_with(name); });
    environment.push_back(std::move(entry));
  }
  return environment;
}

std::vector<char*> pointers_to(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Unlike a job's processes, it stays in our process group, since only the group in the foreground
// may read the terminal. Ctrl-C then ends both.
pid_t start_plugin(const Kubeconfig& config, bool is_interactive, int output, int errors) {
  Strings argv = config.plugin.argv;
  Strings environment = environment_for_plugin(config, is_interactive);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (!is_interactive)
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv.front().c_str(), &actions, &attributes,
                                 pointers_to(argv).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  throw Error(format("cannot run it: {}. {}", error_text(error), config.plugin.install_hint));
}

// Returns what the plugin printed. A terminal is handed to it as it is. Any other standard error
// may be one that nobody reads, so the end of it goes into the message too.
std::string run_plugin(const Kubeconfig& config, bool is_interactive) {
  const bool has_screen = isatty(STDERR_FILENO) == 1;
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  const pid_t pid = start_plugin(config, is_interactive, output.writer.get(),
                                 has_screen ? STDERR_FILENO : errors.writer.get());
  const Instant deadline =
      has_screen || is_interactive ? Instant::max() : now() + kUnattendedPatience;
  output.writer.reset();
  errors.writer.reset();
  std::array<pollfd, 2> pipes{{{output.reader.get(), POLLIN, 0}, {errors.reader.get(), POLLIN, 0}}};
  std::string printed;
  std::string said;
  std::optional<Reaped> ended;
  // Its exit ends the wait, even if a browser that it opened keeps the pipes open.
  for (bool is_idle = false; !(ended && is_idle);) {
    if (const bool is_late = now() > deadline; is_late || printed.size() > kLargestCredential) {
      if (!ended && kill(pid, SIGKILL) == 0) wait_for(pid);
      throw Error(is_late ? format("nobody signed in within {}: {}",
                                   format_duration(kUnattendedPatience), said)
                          : "it printed more than the limit of 1 MiB");
    }
    if (!ended) ended = try_reap(pid);
    const int patience_ms = pipes[0].fd < 0 ? 2 : 50;
    is_idle = poll(pipes.data(), pipes.size(), ended ? 0 : patience_ms) <= 0;
    for (pollfd& pipe : pipes) {
      if (is_idle || pipe.revents == 0) continue;
      std::array<char, 4096> block{};
      const ssize_t count = read(pipe.fd, block.data(), block.size());
      const std::string_view bytes(block.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
      if (pipe.fd == output.reader.get()) {
        printed += bytes;
      } else {
        write_all(STDERR_FILENO, bytes);
        said += bytes;
        said.erase(0, said.size() - std::min(said.size(), kPluginErrorsKept));
      }
      if (count == 0) pipe.fd = -1;
    }
  }
  if (ended->status.ok()) return printed;
  throw Error(
      format("exit code {}{}{}", ended->status.shell_code(), said.empty() ? "" : ": ", said));
}

bool may_read_terminal(Interaction interaction) {
  const bool has_keyboard = isatty(STDIN_FILENO) == 1;
  if (interaction == Interaction::kAlways && !has_keyboard)
    throw Error("its interactiveMode is Always, and standard input is not a terminal");
  return has_keyboard && interaction != Interaction::kNever;
}

Credential new_credential(const Kubeconfig& config) {
  try {
    const std::string printed = run_plugin(config, may_read_terminal(config.plugin.interaction));
    const Json status = value_at(Json::parse(printed, nullptr, false), {"status"});
    Credential credential{
        text_in(status, {"token"}),
        {text_in(status, {"clientCertificateData"}), text_in(status, {"clientKeyData"})},
        parse_api_time(text_in(status, {"expirationTimestamp"})).value_or(Instant::max())};
    if (credential.identity.certificate.empty() != credential.identity.key.empty())
      throw Error("it printed only one of a certificate and its key");
    if (credential.token.empty() && credential.identity.key.empty())
      throw Error("it printed no ExecCredential with a token or a certificate");
    return credential;
  } catch (const Error& error) {
    throw Error(
        printable(format("the kubeconfig's credential plugin {} failed: {}",
                         config.plugin.argv.front(), replace_all(trim(error.what()), "\n", " "))),
        kExitUnavailable);
  }
}

bool is_same_credential(const Credential& kept, const Credential& other) {
  return kept.token == other.token &&
         (kept.identity.key.empty() || kept.identity.certificate == other.identity.certificate);
}

}  // namespace

Credential ask_credential_plugin(const Kubeconfig& config, const Credential& stale) {
  static std::mutex mutex;
  static std::map<Strings, Credential> answers;
  // With the user and the environment, since a server forks for other users' jobs.
  Strings question = environment_for_plugin(config, false);
  question.insert(question.end(), {std::to_string(geteuid()), config.server});
  question.insert(question.end(), config.plugin.argv.begin(), config.plugin.argv.end());
  {
    const std::scoped_lock lock(mutex);
    const auto kept = answers.find(question);
    if (kept != answers.end() && now() < kept->second.expires &&
        !is_same_credential(kept->second, stale))
      return kept->second;
  }
  const Credential credential = new_credential(config);
  const std::scoped_lock lock(mutex);
  return answers[question] = credential;
}

}  // namespace covey
