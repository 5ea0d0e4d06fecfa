#include "system/os/capture.h"

#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/format.h"
#include "system/os/fd.h"
#include "system/os/system.h"

namespace covey {
namespace {

enum class Errors : uint8_t { kKept, kKeptAndShown, kShown };

constexpr size_t kShownErrorsKept = 1000;

void keep_errors(std::string& kept, std::string_view bytes, Errors errors) {
  kept += bytes;
  if (errors == Errors::kKept) return;
  write_all(STDERR_FILENO, bytes);
  kept.erase(0, kept.size() - std::min(kept.size(), kShownErrorsKept));
}

Captured run_captured(Program program, int input, Errors errors, CaptureLimits limits) {
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  program.descriptors = {input, out.writer.get(),
                         errors == Errors::kShown ? STDERR_FILENO : err.writer.get()};
  const pid_t pid = spawn(program);
  out.writer.reset();
  err.writer.reset();

  Captured captured;
  const Instant start = now();
  std::array<pollfd, 2> pipes{{{out.reader.get(), POLLIN, 0}, {err.reader.get(), POLLIN, 0}}};
  std::optional<Reaped> ended;
  std::array<char, 65536> buffer{};
  for (bool idle = false; !(ended && idle);) {
    const bool late = now() - start > limits.time;
    if (late || captured.output.size() + captured.errors.size() > limits.output_bytes) {
      if (!program.shares_group) kill(-pid, SIGKILL);
      if (!ended && kill(pid, SIGKILL) == 0) wait_for(pid);
      const bool may_quote = errors == Errors::kKeptAndShown && !captured.errors.empty();
      throw Error(late ? format("{} did not end within {}{}", program.argv.front(),
                                format_duration(limits.time),
                                may_quote ? ": " + captured.errors : "")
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
      const std::string_view bytes(buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
      if (pipe.fd == out.reader.get()) {
        captured.output += bytes;
      } else {
        keep_errors(captured.errors, bytes, errors);
      }
      if (count == 0) pipe.fd = -1;
    }
  }
  captured.status = ended->status;
  return captured;
}

}  // namespace

Captured capture(Program program, std::string_view input, CaptureLimits limits) {
  // A file rather than a pipe, so that a program which does not read it blocks nobody.
  const Fd stored(memfd_create("input", MFD_CLOEXEC));
  if (!stored || !write_all(stored.get(), input) || lseek(stored.get(), 0, SEEK_SET) != 0) {
    throw_errno("cannot pass input to " + program.argv.front());
  }
  return run_captured(std::move(program), stored.get(), Errors::kKept, limits);
}

Captured capture_attended(Program program, int input, CaptureLimits limits) {
  program.shares_group = true;
  const bool has_screen = isatty(STDERR_FILENO) == 1;
  if (has_screen || isatty(input) == 1) limits.time = Duration::max();
  // Any other standard error may be one that nobody reads, so its end is kept for a message.
  return run_captured(std::move(program), input,
                      has_screen ? Errors::kShown : Errors::kKeptAndShown, limits);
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
