#include "runtime/protocol/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace covey {

Channel::Channel(EventLoop& loop, Fd socket, FrameReader::Handler on_frame, Callback on_closed)
    : watch_(loop, std::move(socket)),
      on_frame_(std::move(on_frame)),
      on_closed_(std::move(on_closed)) {
  watch_.when_readable([this] { receive(); });
}

void Channel::receive() {
  if (reader_.read_from(watch_.fd(), on_frame_) == FrameReader::Result::kClosed) {
    std::exchange(on_closed_, {})();
    return;
  }
  watch_.when_readable([this] { receive(); });
}

void Channel::shut_down() { shutdown(watch_.fd(), SHUT_WR); }

void Channel::send(const Json& header, std::string_view payload) {
  if (sent_ > outgoing_.size() / 2) outgoing_.erase(0, std::exchange(sent_, 0));
  append_frame(outgoing_, header, payload);
  if (!awaiting_room_) flush();
}

void Channel::write_some() {
  const ssize_t count = ::send(watch_.fd(), outgoing_.data() + sent_, backlog(), MSG_NOSIGNAL);
  if (count >= 0) {
    sent_ += static_cast<size_t>(count);
  } else if (errno != EAGAIN && errno != EINTR) {
    sent_ = outgoing_.size();  // The peer is gone, which the reading side reports.
  }
}

void Channel::flush() {
  write_some();
  if (backlog() == 0) return;
  awaiting_room_ = true;
  watch_.when_writable([this] {
    awaiting_room_ = false;
    flush();
  });
}

void Channel::finish(std::optional<Duration> patience) {
  const int timeout = patience ? static_cast<int>(*patience / std::chrono::milliseconds(1)) : -1;
  pollfd room{watch_.fd(), POLLOUT, 0};
  while (backlog() > 0 && poll(&room, 1, timeout) != 0) write_some();
}

}  // namespace covey
