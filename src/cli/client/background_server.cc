#include "cli/client/background_server.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/format.h"
#include "runtime/store/server_lock.h"
#include "runtime/store/store.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr Duration kStartPatience = std::chrono::seconds(60);

}  // namespace

Fd start_server_in_background(const std::string& home, const Strings& arguments) {
  Store(home).create_home();
  const Fd log = open_file(home + "/server.log", O_RDWR | O_CREAT | O_APPEND);
  const uint64_t earlier = file_size(log.get());
  Program program{.argv = {own_executable()},
                  .environment = current_environment(),
                  .workdir = "/",
                  .descriptors = {-1, log.get(), log.get()},
                  .detached = true};
  program.argv.insert(program.argv.end(), arguments.begin(), arguments.end());
  std::erase_if(program.environment,
                [](const std::string& entry) { return entry.starts_with("COVEY_HOME="); });
  program.environment.push_back("COVEY_HOME=" + home);

  if (get_env("COVEY_JOB")) {
    write_all(STDERR_FILENO,
              "covey: warning: a server that a job starts ends with that job, and so do its own "
              "jobs; run `covey server start` beforehand\n");
  }

  std::optional<pid_t> pid = spawn(program);
  for (const Instant give_up = now() + kStartPatience; now() < give_up; usleep(1000)) {
    const std::optional<pid_t> serving = look_for_server(home).pid;
    if (Fd connection = !pid || serving == pid ? try_connect(server_socket(home)) : Fd())
      return connection;
    // It gave way to a server that was about to stop.
    if (!pid && !serving) pid = spawn(program);
    const auto ended = pid ? try_reap(*pid) : std::nullopt;
    if (!ended) continue;
    pid.reset();
    if (ended->status.ok() || ended->status.signal != 0) continue;
    std::string said;
    read_at(log.get(), earlier, 4096, said);
    throw Error("the server could not start: " + replace_all(trim(said), "covey: ", ""),
                ended->status.code == kExitBadInput ? kExitBadInput : kExitUnavailable);
  }
  throw Error(format("the server does not answer; see {}/server.log", home), kExitUnavailable);
}

Fd connect_or_start_server(const std::string& home) {
  if (Fd connection = try_connect(server_socket(home))) return connection;
  return start_server_in_background(home, {"__private-server"});
}

}  // namespace covey
