#pragma once

// The client's end of a WebSocket that has been opened.

#include <functional>
#include <string>
#include <string_view>

#include "system/http/connection.h"

namespace covey {

// Failures throw ConnectionError.
class WebSocket {
 public:
  // Pieces of one message come in order, and only the first has `begins`.
  using Sink = std::function<void(std::string_view piece, bool begins)>;

  // `unread` is what came after the head of the server's answer.
  WebSocket(Connection& connection, std::string unread);

  void send(std::string_view message);
  // Keeps idle proxies from closing the connection, and shows whether the peer is still there.
  void ping();

  // Hands on what has arrived, without waiting. False once the peer has closed.
  bool receive(const Sink& sink);

 private:
  void send_frame(unsigned char opcode, std::string_view payload);
  bool deliver(const Sink& sink);

  Connection& connection_;
  std::string buffer_;
};

}  // namespace covey
