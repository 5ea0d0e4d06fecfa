#include "targets/host/container_run.h"

#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/format.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/host/container_files.h"

namespace covey {
namespace {

sigset_t block_relayed_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

int run_attached(Strings argv, const sigset_t& signals) {
  const pid_t pid =
      spawn({std::move(argv), current_environment(), {}, {-1, STDOUT_FILENO, STDERR_FILENO}});
  for (;;) {
    const int number = sigwaitinfo(&signals, nullptr);
    if (const auto ended = try_reap(pid)) return ended->status.shell_code();
    if (number > 0 && number != SIGCHLD) kill(pid, number);
  }
}

void save_and_remove(const Container& container) {
  try {
    if (container.is_whole()) container.save_files();
  } catch (const Error& error) {
    throw Error(format("cannot save what the container wrote: {}; it is left as {}, for `{} cp`",
                       error.what(), container.name, container.engine));
  }
  container.remove();
}

}  // namespace

int run_container(const Strings& words) {
  const sigset_t signals = block_relayed_signals();
  const Container container{words.at(0), words.at(1), words.at(2)};
  Strings arguments{"--name=" + container.name};
  arguments.insert(arguments.end(), words.begin() + 3, words.end());
  if (list_directory(container.kept).empty()) {
    arguments.insert(arguments.begin(), {container.engine, "run"});
  } else {
    arguments.insert(arguments.begin(), "create");
    container.ask(arguments);
    container.restore_files();
    arguments = {container.engine, "start", "--attach", container.name};
  }
  const int code = run_attached(std::move(arguments), signals);
  save_and_remove(container);
  return code;
}

int end_containers(const Strings& words) {
  std::vector<Container> containers;
  for (size_t i = 1; i + 1 < words.size(); i += 2)
    containers.push_back({words[0], words[i], words[i + 1]});
  int code = kExitSuccess;
  const auto for_each = [&](const auto& step) {
    for (const Container& container : containers) {
      try {
        step(container);
      } catch (const Error&) {
        code = kExitFault;
      }
    }
  };
  // All are stopped first, since saving may take long.
  for_each([](const Container& container) { container.ask({"stop", "-t", "0", container.name}); });
  for_each(save_and_remove);
  return code;
}

}  // namespace covey
