#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <string>

#include "system/http/exchange.h"

namespace covey {

// Serves each connection on a thread of its own, so that a slow client holds up nobody else. The
// threads run until the process ends.
class HttpListener {
 public:
  using Handler = std::function<void(Exchange&)>;

  // `make_handler` is called once for each connection, on its thread.
  explicit HttpListener(std::function<Handler()> make_handler);

  void serve_unix(Fd socket);
  // `tls` may be null.
  void serve_tcp(Fd socket, TlsContext tls);

 private:
  struct Client {
    int fd = -1;
    bool trusted = false;
    bool evicted = false;
    std::string user;
  };
  using Seat = std::list<Client>::iterator;

  void accept_forever(const Fd& socket, bool is_unix, const TlsContext& tls);
  bool make_room();
  void trust(Seat seat, const std::string& user);
  void converse(Connection& connection, Seat seat, bool is_unix, const TlsContext& tls);
  void answer_requests(Connection& connection, Seat seat, bool is_unix);

  std::function<Handler()> make_handler_;
  size_t most_clients_;
  std::mutex mutex_;
  std::list<Client> clients_;  // Oldest first.
};

}  // namespace covey
