#include "system/http/listener.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/format.h"
#include "system/os/socket.h"
#include "system/os/system.h"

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

// A TLS handshake starts with a control character, and a request with its method.
bool opens_with_plain_http(const Connection& connection) {
  pollfd wanted{connection.fd(), POLLIN, 0};
  poll(&wanted, 1, static_cast<int>(kHeadPatience / std::chrono::milliseconds(1)));
  char first = 0;
  return recv(connection.fd(), &first, 1, MSG_PEEK) == 1 && is_word_character(first);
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

// One user gets at most half of the seats, so that a client that leaks connections locks nobody
// else out.
void HttpListener::trust(Seat seat, const std::string& user) {
  const std::scoped_lock lock(mutex_);
  if (seat->user == user) return;
  const auto held = static_cast<size_t>(std::ranges::count(clients_, user, &Client::user));
  if (held >= most_clients_ / 2) {
    throw HttpError(429, format("{} has {} connections open, which is the limit", user, held));
  }
  seat->trusted = true;
  seat->user = user;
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
    try {
      const Instant deadline = now() + kHeadPatience;
      if (tls && opens_with_plain_http(connection))
        throw HttpError(426, "this server speaks TLS: its address starts with https://");
      if (tls) connection.accept_tls(tls, deadline);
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
    exchange.on_trusted = [&](const std::string& user) { trust(seat, user); };
    handler(exchange);
    if (!exchange.leaves_connection_usable()) return;
  }
}

}  // namespace covey
