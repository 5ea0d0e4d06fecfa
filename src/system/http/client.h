#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "system/http/connection.h"
#include "system/http/message.h"

namespace covey {

struct HttpRequest {
  std::string method;
  std::string target;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
  int body_file = -1;  // Sent in place of `body`.
  std::function<void(int64_t bytes)> on_progress;
};

// Sends requests one after another over a connection that it keeps, and makes anew when that has
// closed or an answer was left unread. It repeats nothing. A break throws ConnectionError.
class HttpClient {
 public:
  using Connector = std::function<std::unique_ptr<Connection>()>;

  // Throws Error for a header with a control character. `quiet` is how long the peer may stall.
  void send(const Connector& connect, const HttpRequest& request, Duration quiet);
  MessageHead read_head(Duration patience);
  void read_body(const BodySink& sink, Duration quiet);
  std::string read_body(Duration quiet);

  bool is_connected() const { return connection_ != nullptr; }
  int fd() const { return connection_->fd(); }
  void disconnect();

  // Gives up the connection, which speaks something else after the head that was just read.
  struct Upgraded {
    std::unique_ptr<Connection> connection;
    std::string unread;
  };
  Upgraded release();

 private:
  std::unique_ptr<Connection> connection_;
  std::unique_ptr<MessageReader> reader_;
  bool stays_open_ = false;
};

}  // namespace covey
