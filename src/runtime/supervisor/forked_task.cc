#include "runtime/supervisor/forked_task.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "system/os/process.h"
#include "system/os/process_tree.h"

namespace covey {

ForkedTask::ForkedTask(EventLoop& loop, const std::function<void()>& work, std::vector<int> keep,
                       Done done)
    : done_(std::move(done)) {
  Pipe report = make_pipe();
  keep.push_back(report.writer.get());
  pid_ = fork_process("covey:prepare", keep, [&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      work();
      return kExitSuccess;
    } catch (const Error& error) {
      write_all(report.writer.get(), error.what());
      return kExitJobFailed;
    }
  });
  report_.emplace(loop, std::move(report.reader));
  await_report();
}

ForkedTask::~ForkedTask() {
  if (pid_ == 0) return;
  adopt_orphans();
  kill_descendants();
  wait_for(pid_);
}

void ForkedTask::await_report() {
  report_->when_readable([this] {
    std::array<char, 4096> block{};
    const ssize_t count = read(report_->fd(), block.data(), block.size());
    if (count > 0) problem_.append(block.data(), static_cast<size_t>(count));
    if (count > 0 || (count < 0 && errno == EAGAIN)) {
      await_report();
      return;
    }
    const bool worked = wait_for(std::exchange(pid_, 0)).ok();
    done_(worked || !problem_.empty() ? problem_ : "the process that fetches its code was killed");
  });
}

}  // namespace covey
