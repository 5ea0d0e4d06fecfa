#include "cli/foreground_supervisor.h"

#include <fcntl.h>
#include <unistd.h>
#include "system/os/process_tree.h"
#include "system/os/socket.h"

namespace covey {

ForegroundSupervisor::ForegroundSupervisor(Supervision first, Fork fork)
    : dir_(first.dir),
      charter_(first.lifecycle.charter()),
      fork_(std::move(fork)),
      journal_(fcntl(first.journal.fd(), F_DUPFD_CLOEXEC, 3)) {
  adopt_orphans();
  start(std::move(first));
}

void ForegroundSupervisor::start(Supervision supervision) {
  supervision.owner = owner_.reader.get();
  pid_ = fork_(std::move(supervision));
}

Fd ForegroundSupervisor::replace() {
  const bool has_crashed = pid_ != 0 && !wait_for(std::exchange(pid_, 0)).ok();
  has_crashed_ = has_crashed_ || has_crashed;
  if (!has_crashed || journal_is_complete(dir_)) {
    journal_.reset();
    return {};
  }
  unlink(dir_.control().c_str());
  Supervision next{dir_, Lifecycle(charter_),
                   Journal(Fd(fcntl(journal_.get(), F_DUPFD_CLOEXEC, 3))),
                   try_listen(dir_.control())};
  next.take_over();
  Fd ours;
  std::tie(ours, next.lifeline) = make_socket_pair();
  start(std::move(next));
  return ours;
}

bool ForegroundSupervisor::await_exit() {
  journal_.reset();
  return (pid_ == 0 || wait_for(std::exchange(pid_, 0)).ok()) && !has_crashed_;
}

}  // namespace covey
