#include "runtime/agent/child.h"

#include <unistd.h>

#include <cerrno>
#include <unordered_set>

#include "base/json.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr size_t kChunkBytes = size_t{64} << 10U;

// A pipe holds 1 MiB at most, so this empties it, yet ends if a descendant keeps writing.
constexpr int kReadsToDrain = 16;
constexpr std::array kStreams{Stream::kStdout, Stream::kStderr};

// The first layer that has a name wins.
Strings merge_environments(std::initializer_list<const Strings*> layers) {
  Strings merged;
  std::unordered_set<std::string_view> names;
  for (const Strings* layer : layers) {
    for (const std::string& entry : *layer) {
      const std::string_view name = std::string_view(entry).substr(0, entry.find('='));
      if (names.insert(name).second) merged.push_back(entry);
    }
  }
  return merged;
}

const Strings& inherited_environment() {
  static const Strings environment = [] {
    Strings entries = current_environment();
    // Only a job that runs inside another job has a rank, and its unranked roles must not.
    std::erase_if(entries, [](const auto& entry) {
      return entry.starts_with("COVEY_RANK=") || entry.starts_with(kSecretCopyPrefix);
    });
    return entries;
  }();
  return environment;
}

}  // namespace

Child::Child(EventLoop& loop, Uplink& supervisor, ProcessOrder order, const Strings& secrets,
             const Strings& metric_patterns)
    : loop_(loop),
      supervisor_(supervisor),
      order_(std::move(order)),
      taps_{Tap{Masker(secrets, metric_patterns)}, Tap{Masker(secrets, metric_patterns)}} {}

Program Child::program_for(Strings argv, const Strings& extra) const {
  const Strings place = order_.workdir.empty() ? Strings() : Strings{"PWD=" + order_.workdir};
  return {std::move(argv),
          merge_environments({&order_.environment, &place, &extra, &inherited_environment()}),
          order_.workdir};
}

Program Child::shell_program(const std::string& script) const {
  return program_for({"sh", "-c", script}, {});
}

Program Child::program(const Strings& extra) const { return program_for(order_.argv, extra); }

void Child::start(Program program, int third_descriptor, const Forker& forker) {
  std::array<Pipe, 2> pipes{make_pipe(), make_pipe()};
  program.descriptors = {order_.reads_input ? STDIN_FILENO : -1, pipes[0].writer.get(),
                         pipes[1].writer.get()};
  if (third_descriptor >= 0) program.descriptors.push_back(third_descriptor);
  if (forker) pid_ = forker(program, lifeline_);
  if (pid_ == 0) pid_ = spawn(program);
  for (const Stream stream : kStreams) {
    tap(stream).pipe =
        std::make_unique<FdWatch>(loop_, std::move(pipes.at(static_cast<size_t>(stream)).reader));
    await_output(stream);
  }
}

void Child::mark_ended() {
  ended_ = true;
  drain(false);
}

void Child::await_output(Stream stream) {
  tap(stream).pipe->when_readable([this, stream] {
    tap(stream).paused = supervisor_.is_backed_up();
    if (tap(stream).paused) return;
    read_once(stream);
    if (tap(stream).pipe) await_output(stream);
  });
}

void Child::resume_reading() {
  for (const Stream stream : kStreams) {
    if (std::exchange(tap(stream).paused, false) && tap(stream).pipe) await_output(stream);
  }
}

void Child::drain(bool close) {
  for (const Stream stream : kStreams) {
    for (int reads = 0; reads < kReadsToDrain && tap(stream).pipe && read_once(stream);) ++reads;
    if (close && tap(stream).pipe) close_stream(stream);
  }
}

// False if there was nothing to read.
bool Child::read_once(Stream stream) {
  static std::array<char, kChunkBytes> buffer;
  const ssize_t count = read(tap(stream).pipe->fd(), buffer.data(), buffer.size());
  if (count > 0) {
    forward(stream, tap(stream).masker.feed({buffer.data(), static_cast<size_t>(count)}));
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    close_stream(stream);
  }
  return count > 0;
}

void Child::forward(Stream stream, std::string_view text) {
  if (text.empty()) return;
  tap(stream).used = true;
  last_lines_.add(text);
  supervisor_.send(Output{order_.id, stream}, text);
}

void Child::close_stream(Stream stream) {
  forward(stream, tap(stream).masker.finish());
  tap(stream).pipe.reset();
  if (tap(stream).used) supervisor_.send(Output{order_.id, stream});
}

}  // namespace covey
