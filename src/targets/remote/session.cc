#include "targets/remote/session.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/backoff.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "base/version.h"
#include "runtime/link/wire.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"

// programs/host.cc, and its SHA-256. The build puts them into `covey`.
extern "C" [[gnu::weak]] const char covey_host_begin[], covey_host_end[], covey_host_digest_begin[];

namespace covey {
namespace {

using namespace std::chrono_literals;

// Any login shell passes this on as it is: it is one line, with no quote, backslash or `!` that csh
// or fish would read. Whatever varies comes on its input.
constexpr const char* kBootstrap =
    R"(sh -c 'IFS= read -r d; IFS= read -r p; read -r n t s a || { echo; echo covey-says deaf; exit; }; )"
    R"(case $d in /*) ;; *) d=$HOME/$d;; esac; case $p in /*|"") ;; *) p=$HOME/$p;; esac; )"
    R"(if [ -z "$p" ]; then u=$(uname -sm); )"
    R"([ "$u" = "$a" ] || { echo; echo covey-says other $u; exit; }; p=$d/programs/$n; )"
    R"([ -x "$p" ] || ( umask 077; t=$p.$t; )"
    R"(mkdir -p "$d/programs" || { echo; echo covey-says unwritable $d; exit 1; }; )"
    R"(echo; echo covey-says send; head -c $s >"$t" && [ $(wc -c <"$t") = $s ] && )"
    R"(chmod 700 "$t" && mv "$t" "$p" || { rm -f "$t"; exit 1; } ) || exit; )"
    R"([ -x "$p" ] || { rm -f "$p"; echo; echo covey-says noexec $d; exit; }; fi; )"
    R"([ -f "$p" ] && [ -x "$p" ] || { echo; echo covey-says missing $p; exit; }; )"
    R"(exec "$p" __host "$d"')";

std::string_view host_program() { return {covey_host_begin, covey_host_end}; }

std::string own_platform() {
  utsname own{};
  uname(&own);
  return format("{} {}", own.sysname, own.machine);
}

Program ssh_command(const std::string& host, const SshSettings& settings,
                    const Attendant& attendant) {
  Program ssh{.argv = {"ssh"}, .environment = current_environment(), .detached = true};
  for (const std::string& word : settings.options)
    ssh.argv.push_back(word.starts_with("~/") ? get_env("HOME").value_or("~") + word.substr(1)
                                              : word);
  // The first value of an option counts. These undo what a config has for interactive use.
  const auto alive = std::max<int64_t>(settings.lost_after / 3 / 1s, 1);
  ssh.argv.insert(ssh.argv.end(), {"-T", "-x", "-oRemoteCommand=none", "-oClearAllForwardings=yes",
                                   "-oPermitLocalCommand=no", "-oLogLevel=INFO",
                                   format("-oServerAliveInterval={}", alive)});
  if (attendant.can_ask()) {
    for (std::string& entry : attendant.variables_for(host)) {
      std::erase_if(ssh.environment, [&](const std::string& old) {
        return old.starts_with(entry.substr(0, entry.find('=') + 1));
      });
      ssh.environment.push_back(std::move(entry));
    }
  } else if (!get_env("SSH_ASKPASS")) {
    // It would try empty passwords, which gets accounts locked.
    ssh.argv.emplace_back("-oBatchMode=yes");
    if (settings.is_in_a_hurry)
      ssh.argv.push_back(format("-oConnectTimeout={}", std::max<int64_t>(alive / 2, 3)));
  }
  std::ranges::move(destination_of(host), std::back_inserter(ssh.argv));
  ssh.argv.emplace_back(kBootstrap);
  return ssh;
}

// A deputy that signs in again and again would collect zombies.
void reap_earlier(pid_t next) {
  static std::mutex mutex;
  static std::vector<pid_t> running;
  const std::scoped_lock lock(mutex);
  std::erase_if(running, [](pid_t pid) { return try_reap(pid).has_value(); });
  running.push_back(next);
}

}  // namespace

Session::Session(std::string host, const SshSettings& settings, Attendant& attendant)
    : host_(std::move(host)) {
  constexpr int kMostTries = 5;
  Backoff pause(100ms, 2s);
  for (int tries = 1;; ++tries, pause.sleep()) {
    try {
      sign_in(settings, attendant);
      return;
    } catch (const ConnectionError& error) {
      // An sshd, such as a jump host's, drops some of many sign-ins at once.
      if (tries == kMostTries || !contains(error.what(), "kex_exchange_identification") ||
          contains(error.what(), "denied") || contains(error.what(), "failed"))
        throw;
    }
  }
}

void Session::sign_in(const SshSettings& settings, Attendant& attendant) {
  const bool sends_program = settings.executable.empty();
  if (sends_program && covey_host_begin == nullptr)
    throw Error("this build of Covey has no program for other hosts; use `make build`");
  Program ssh = ssh_command(host_, settings, attendant);
  const bool may_ask = std::ranges::count(ssh.argv, "-oBatchMode=yes") == 0;
  Fd theirs;
  std::tie(socket_, theirs) = make_socket_pair();
  errors_ = memory_file("");
  ssh.descriptors = {theirs.get(), theirs.get(), errors_.get()};
  try {
    ssh_ = spawn(ssh);
  } catch (const SpawnError& error) {
    throw Error(format("{}: {}", host_, error.what()), kExitUnavailable);
  }
  theirs.reset();
  write_all(fd(), format("{}\n{}\n{} {} {} {}\n", settings.directory, settings.executable,
                         sends_program ? std::string_view(covey_host_digest_begin, 16) : "-",
                         random_hex(4), host_program().size(), own_platform()));
  // Whoever is at the terminal may be looking for their token, and can press Ctrl-C.
  std::string word = await_word(may_ask ? Duration(10min) : Duration(30s), settings);
  if (word == "send") {
    upload_program(attendant);
    word = await_word(10min, settings);
  }
  reap_earlier(ssh_);
  const std::string rest = word.substr(word.find(' ') + 1);
  const auto refuse = [this](const std::string& problem) {
    throw Error(format("{}: {}", host_, problem), kExitUnavailable);
  };
  if (word.starts_with("other ")) {
    refuse(
        format("it is {}, and this Covey is for {}; install one there, and name it as "
               "`executable` in the profile",
               printable(rest), own_platform()));
  }
  if (word == "deaf")
    refuse(
        "the session has no input; look for StdinNull in ssh's configuration, or a start-up file "
        "that reads it");
  if (word.starts_with("unwritable "))
    refuse(format("cannot write to {}; choose another directory in the profile", printable(rest)));
  if (word.starts_with("missing "))
    refuse(format("the profile's `executable`, {}, is no program there", printable(rest)));
  if (word.starts_with("noexec "))
    refuse(
        format("no program may run from {}, which may be mounted noexec; choose another directory "
               "in the profile",
               printable(rest)));
  if (rest != version())
    refuse(format("its `executable` is Covey {}, and this is {}", printable(rest), version()));
}

// Skips whatever the login shell prints. Frames may follow, so it reads no further than the line.
std::string Session::await_word(Duration patience, const SshSettings& settings) {
  constexpr std::string_view kSays = "covey-says ";
  constexpr size_t kLongestLine = 4096;
  const Instant give_up = now() + patience;
  std::string line;
  for (pollfd wanted{fd(), POLLIN, 0};;) {
    if (now() > give_up) {
      kill(-ssh_, SIGTERM);
      reap_earlier(ssh_);
      throw ConnectionError(format("{}: no answer within {}", host_, format_duration(patience)));
    }
    if (poll(&wanted, 1, 1000) <= 0) continue;
    char c = 0;
    if (read(fd(), &c, 1) != 1) break;
    if (c == '\n' && line.starts_with(kSays)) return line.substr(kSays.size());
    if (c == '\n' || line.size() > kLongestLine) line.clear();
    if (c != '\n') line += c;
  }
  // Its last words come after it has closed its output.
  for (const Instant end = now() + 2s; !try_reap(ssh_) && now() < end;) usleep(1000);
  fail(settings.executable.empty()
           ? "its login shell ended before it had run Covey's command"
           : format("its login shell, or the profile's `executable`, {}, ended with no answer",
                    settings.executable));
}

void Session::upload_program(Attendant& attendant) {
  constexpr size_t kPiece = size_t{256} << 10U;
  std::string_view rest = host_program();
  attendant.expect_upload(std::ssize(rest));
  while (!rest.empty() && write_all(fd(), rest.substr(0, kPiece))) {
    attendant.note_upload(std::ssize(rest.substr(0, kPiece)));
    rest.remove_prefix(std::min(rest.size(), kPiece));
  }
}

std::string Session::complaint(const std::string& otherwise) const {
  constexpr uint64_t kMostRead = 4096;
  constexpr ptrdiff_t kLinesShown = 3;
  const uint64_t size = file_size(errors_.get());
  std::string text;
  read_at(errors_.get(), size - std::min(size, kMostRead), kMostRead, text);
  Strings lines;
  for (const std::string& line : split(text, '\n')) {
    if (!trim(line).empty() && !line.starts_with("Warning: Permanently added"))
      lines.push_back(printable(trim(line)));
  }
  lines.erase(lines.begin(), lines.end() - std::min(std::ssize(lines), kLinesShown));
  return format("{}: {}", host_, lines.empty() ? otherwise : join(lines, "; "));
}

void Session::fail(const std::string& otherwise) const {
  const std::string problem = complaint(otherwise);
  if (contains(problem, "Permission denied (")) throw SignInDenied(problem);
  throw ConnectionError(problem);
}

void Session::tell(const Json& request, std::string_view payload) {
  try {
    send_frame(fd(), request, payload);
  } catch (const ConnectionError& error) {
    fail(error.what());
  }
}

Json Session::ask(const Json& request, std::string_view payload) {
  tell(request, payload);
  Json answer;
  try {
    std::string unlimited;
    answer = read_frame(fd(), &unlimited);
  } catch (const ConnectionError& error) {
    fail(error.what());
  }
  if (answer.contains("problem")) {
    throw Error(format("{}: {}", host_, answer["problem"].get<std::string>()),
                answer.value("code", kExitUnavailable));
  }
  return answer;
}

void Session::close(bool waits) {
  if (!socket_) return;
  shutdown(fd(), waits ? SHUT_WR : SHUT_RDWR);
  if (pollfd ended{fd(), POLLRDHUP, 0}; waits) poll(&ended, 1, 2000);
  socket_.reset();
}

}  // namespace covey
