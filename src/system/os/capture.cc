#include "system/os/capture.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/format.h"
#include "system/os/fd.h"
#include "system/os/system.h"

namespace covey {

Captured capture(Program program, std::string_view input, CaptureLimits limits) {
  // A file rather than a pipe, so that a program which does not read it blocks nobody.
  const Fd stored(memfd_create("input", MFD_CLOEXEC));
  if (!stored || !write_all(stored.get(), input) || lseek(stored.get(), 0, SEEK_SET) != 0) {
    throw_errno("cannot pass input to " + program.argv.front());
  }
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  program.descriptors = {stored.get(), output.writer.get(), errors.writer.get()};
  const pid_t pid = spawn(program);
  output.writer.reset();
  errors.writer.reset();

  Captured captured;
  const Instant deadline = now() + limits.time;
  std::array<pollfd, 2> pipes{{{output.reader.get(), POLLIN, 0}, {errors.reader.get(), POLLIN, 0}}};
  std::optional<Reaped> ended;
  std::array<char, 65536> buffer{};
  for (bool idle = false; !(ended && idle);) {
    const bool late = now() > deadline;
    if (late || captured.output.size() + captured.errors.size() > limits.output_bytes) {
      kill(-pid, SIGKILL);
      if (!ended) wait_for(pid);
      throw Error(late ? format("{} did not end within {}", program.argv.front(),
                                format_duration(limits.time))
                       : format("{} printed more than the limit of {} MiB", program.argv.front(),
                                limits.output_bytes >> 20U));
    }
    // Its exit ends the wait, even if something that it started keeps the pipes open.
    if (!ended) ended = try_reap(pid);
    const bool closed = pipes[0].fd < 0 && pipes[1].fd < 0;
    const int patience_ms = closed ? 1 : 50;
    idle = poll(pipes.data(), pipes.size(), ended ? 0 : patience_ms) == 0;
    for (pollfd& pipe : pipes) {
      if (idle || pipe.revents == 0) continue;
      const ssize_t count = read(pipe.fd, buffer.data(), buffer.size());
      std::string& text = pipe.fd == output.reader.get() ? captured.output : captured.errors;
      if (count > 0) text.append(buffer.data(), static_cast<size_t>(count));
      if (count == 0) pipe.fd = -1;
    }
  }
  captured.status = ended->status;
  return captured;
}

std::optional<Strings> ask_program(Strings argv) {
  try {
    const Captured said = capture({std::move(argv), current_environment()}, {},
                                  {std::chrono::seconds(30), size_t{1} << 20U});
    return said.status.ok() ? std::optional(split(trim(said.output), '\n')) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace covey
