#include "targets/remote/streams.h"

#include <poll.h>
#include <sys/socket.h>

#include <condition_variable>
#include <map>
#include <mutex>

#include "base/json.h"
#include "runtime/link/wire.h"
#include "runtime/protocol/link_messages.h"
#include "system/http/connection.h"
#include "system/os/mailbox.h"
#include "system/os/socket.h"

namespace covey {

// A frame has a stream's number and some of its bytes, or `opens`, or neither to close it.
struct Streams::Shared : std::enable_shared_from_this<Shared> {
  Fd input;
  Fd output;
  std::chrono::milliseconds patience{};
  std::function<void(Fd)> serve;
  std::mutex writing;
  std::mutex mutex;  // For the rest.
  std::condition_variable ended;
  std::map<int, std::shared_ptr<Fd>> sockets;
  int last_number = 0;
  bool has_ended = false;

  void send(const Json& header, std::string_view bytes = {}) {
    try {
      const std::scoped_lock lock(writing);
      send_frame(output.get(), header, bytes);
    } catch (const ConnectionError&) {
      end();
    }
  }

  void end() {
    const std::scoped_lock lock(mutex);
    has_ended = true;
    shutdown(output.get(), SHUT_RDWR);
    for (const auto& [number, socket] : sockets) shutdown(socket->get(), SHUT_RDWR);
    ended.notify_all();
  }

  // 0 for a new stream of this end's.
  Fd add(int number) {
    auto [ours, theirs] = make_socket_pair();
    const auto socket = std::make_shared<Fd>(std::move(ours));
    const bool is_own = number == 0;
    {
      const std::scoped_lock lock(mutex);
      if (has_ended) return std::move(theirs);
      if (is_own) number = ++last_number;
      sockets[number] = socket;
    }
    start_thread([self = shared_from_this(), socket, number, is_own] {
      const Json header{{"stream", number}};
      if (is_own) self->send({{"stream", number}, {"opens", true}});
      read_pieces(socket->get(), [&](std::string_view piece) { self->send(header, piece); });
      self->send(header);
      const std::scoped_lock lock(self->mutex);
      self->sockets.erase(number);
    });
    return std::move(theirs);
  }

  void take(const Json& header, std::string_view bytes) {
    const int number = header.value("stream", 0);
    if (header.contains("opens") && serve) {
      start_thread(
          [work = serve, socket = std::make_shared<Fd>(add(number))] { work(std::move(*socket)); });
      return;
    }
    std::unique_lock lock(mutex);
    const auto found = sockets.find(number);
    if (found == sockets.end()) return;
    const std::shared_ptr<Fd> socket = found->second;
    lock.unlock();
    if (bytes.empty()) {
      shutdown(socket->get(), SHUT_RDWR);
    } else {
      write_all(socket->get(), bytes);
    }
  }

  void receive() {
    FrameReader frames;
    std::string block(size_t{256} << 10U, '\0');
    const auto take_frame = [this](const Json& header, std::string_view bytes) {
      take(header, bytes);
    };
    try {
      for (pollfd wanted{input.get(), POLLIN, 0};
           poll(&wanted, 1, static_cast<int>(patience.count())) != 0;) {
        const ssize_t count = read(input.get(), block.data(), block.size());
        if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN)) break;
        if (count > 0) frames.feed({block.data(), static_cast<size_t>(count)}, take_frame);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the session is of no use.
    }
    end();
  }

  bool ends_within(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex);
    return ended.wait_for(lock, time, [this] { return has_ended; });
  }
};

Streams::Streams(Fd input, Fd output, Duration patience, std::function<void(Fd)> serve)
    : shared_(std::make_shared<Shared>()) {
  shared_->input = std::move(input);
  shared_->output = std::move(output);
  shared_->patience = std::chrono::ceil<std::chrono::milliseconds>(patience);
  shared_->serve = std::move(serve);
  start_thread([shared = shared_] { shared->receive(); });
  start_thread([shared = shared_] {
    while (!shared->ends_within(shared->patience / kBeatsUntilLost)) shared->send(Json::object());
  });
}

Streams::~Streams() { close(); }

Fd Streams::open() const { return shared_->add(0); }

void Streams::close() const { shared_->end(); }

void Streams::await_end() const {
  while (!shared_->ends_within(std::chrono::hours(1))) {
  }
}

}  // namespace covey
