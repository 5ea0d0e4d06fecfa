#include "http/listener.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/format.h"
#include "os/socket.h"
#include "os/system.h"

namespace covey {
namespace {

constexpr Duration kHeadPatience = std::chrono::seconds(10);
constexpr Duration kIdlePatience = std::chrono::seconds(60);

// A connection may also hold the store's files, and jobs need descriptors too.
size_t client_limit() {
  constexpr rlim_t kDescriptorsEach = 10;
  constexpr rlim_t kMostThreads = 2048;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<rlim_t>(files.rlim_cur / kDescriptorsEach, 16, kMostThreads);
}

// `message` needs no escaping.
void turn_away(Connection& connection, int status, std::string_view message) {
  const std::string body = format("{{\"error\":\"{}\"}}\n", message);
  connection.write(
      format("HTTP/1.1 {} {}\r\nContent-Type: application/json\r\nConnection: close\r\n"
             "Content-Length: {}\r\n\r\n{}",
             status, reason_phrase(status), body.size(), body),
      kHeadPatience);
}

}  // namespace

HttpListener::HttpListener(std::function<Handler()> make_handler)
    : make_handler_(std::move(make_handler)), most_clients_(client_limit()) {}

void HttpListener::serve_unix(Fd socket) {
  std::thread([this, fd = std::move(socket)] { accept_forever(fd, true, nullptr); }).detach();
}

void HttpListener::serve_tcp(Fd socket, TlsContext tls) {
  std::thread([this, fd = std::move(socket), context = std::move(tls)] {
    accept_forever(fd, false, context);
  }).detach();
}

bool HttpListener::make_room() {
  if (clients_.size() < most_clients_) return true;
  const auto stranger = std::ranges::find_if(
      clients_, [](const Client& client) { return !client.trusted && !client.evicted; });
  if (stranger == clients_.end()) return false;
  stranger->evicted = true;
  shutdown(stranger->fd, SHUT_RDWR);
  return true;
}

void HttpListener::accept_forever(const Fd& socket, bool is_unix, const TlsContext& tls) {
  for (;;) {
    Fd fd(accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!fd) usleep(10'000);  // Perhaps out of descriptors.
    if (!fd || (is_unix && !is_own_user(fd))) continue;
    const std::scoped_lock lock(mutex_);
    if (!make_room() && !is_unix) continue;
    const auto seat = clients_.insert(clients_.end(), {fd.get(), is_unix});
    try {
      std::thread([this, seat, is_unix, &tls, connection = Connection(std::move(fd))]() mutable {
        converse(connection, seat, is_unix, tls);
      }).detach();
    } catch (const std::exception&) {
      clients_.erase(seat);
    }
  }
}

void HttpListener::converse(Connection& connection, Seat seat, bool is_unix,
                            const TlsContext& tls) {
  try {
    if (tls) connection.accept_tls(tls, now() + kHeadPatience);
    try {
      answer_requests(connection, seat, is_unix);
    } catch (const HttpError& error) {
      turn_away(connection, error.status(), error.what());
    }
    connection.close_gently();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The client has gone, and there is nobody to tell.
  }
  // While the descriptor is still open, so that make_room never shuts down a reused one.
  const std::scoped_lock lock(mutex_);
  clients_.erase(seat);
}

void HttpListener::answer_requests(Connection& connection, Seat seat, bool is_unix) {
  MessageReader reader(connection, MessageReader::Expect::kRequests);
  const Handler handler = make_handler_();
  for (Duration patience = kHeadPatience; reader.await_message(now() + patience);
       patience = kIdlePatience) {
    MessageHead head;
    try {
      head = reader.read_head(now() + kHeadPatience);
    } catch (const ConnectionError& error) {
      throw HttpError(error.timed_out() ? 408 : 400, "the request is incomplete");
    }
    Exchange exchange(connection, reader, std::move(head), is_unix);
    exchange.on_trusted = [&] {
      const std::scoped_lock lock(mutex_);
      seat->trusted = true;
    };
    handler(exchange);
    if (!exchange.leaves_connection_usable()) return;
  }
}

}  // namespace covey
