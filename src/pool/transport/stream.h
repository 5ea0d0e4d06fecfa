#pragma once

// A connection whose two ends have each proved that they know the pool's key. Nothing blocks.

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "system/http/psk_session.h"
#include "system/os/fd.h"

namespace covey::pool {

// Thrown by a stream that is of no more use.
struct Broken {
  std::string reason;
  bool is_refusal = false;  // Trying again will not help.
};

struct Credentials {
  std::string key;
  // Of the listener. A proof holds for this name alone, so it cannot be relayed to another.
  std::string name;
};

using Side = PskSession::Side;

class Stream {
 public:
  explicit Stream(Fd socket) : socket_(std::move(socket)) { set_nonblocking(socket_.get()); }
  virtual ~Stream() = default;

  int fd() const { return socket_.get(); }
  virtual bool passes_files() const = 0;

  using Handshake = PskSession::Handshake;
  virtual Handshake shake_hands() = 0;

  // These two return 0 when they would have to wait.
  virtual size_t read(std::span<char> room, std::deque<Fd>& files) = 0;
  virtual size_t write(std::string_view bytes, const Fd& file) = 0;

  // True if there is more to read than the socket shows.
  virtual bool holds_data() const { return false; }

 private:
  Fd socket_;
};

// A Unix socket. TLS only proves the key: what follows stays on this machine, and goes as it is.
std::unique_ptr<Stream> local_stream(Fd socket, const Credentials& credentials, Side side);
// One end of a socket pair, which only a parent can have given.
std::unique_ptr<Stream> inherited_stream(Fd socket);
// TLS 1.3 with a pre-shared key. `socket` may still be connecting.
std::unique_ptr<Stream> tls_stream(Fd socket, const Credentials& credentials, Side side);

inline Broken wrong_key() { return {"it has another pool key", true}; }
inline Broken closed_by_peer() { return {"the connection was closed"}; }
Broken broken_by(const PskError& error);

template <typename Step>
auto or_broken(const Step& step) {
  try {
    return step();
  } catch (const PskError& error) {
    throw broken_by(error);
  }
}

}  // namespace covey::pool
