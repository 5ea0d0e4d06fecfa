#pragma once

// TLS 1.3 between two ends that share a key: those of a job's links, and of a pool's. There are no
// certificates. Nothing blocks, and failures throw PskError.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "system/http/connection.h"

namespace covey {

class PskError : public ConnectionError {
 public:
  enum class Kind : uint8_t {
    kBroken,
    kOtherKey,
    kOtherProtocol,  // It speaks no TLS, or has another `protocol`.
  };

  PskError(Kind kind, const std::string& message) : ConnectionError(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

class PskSession {
 public:
  enum class Side : bool { kDialling, kListening };
  enum class Handshake : uint8_t { kDone, kAwaitsData, kAwaitsRoom };

  // Both ends have to give the same.
  struct Terms {
    std::string_view protocol;  // Its name and version, which are sent in the clear.
    std::string_view key;
    // Keeps a handshake from being relayed to another listener that has the same key.
    std::string_view scope;
  };

  // Takes some milliseconds, which a process that forks can spare its children.
  static void prepare();

  // `socket` stays the caller's, and may still be connecting.
  PskSession(int socket, Side side, const Terms& terms);
  PskSession(const PskSession&) = delete;
  PskSession& operator=(const PskSession&) = delete;
  ~PskSession();

  // Reads nothing from the socket that comes after the handshake.
  Handshake shake_hands();

  // These two return 0 when they would have to wait. A write is then repeated with the same bytes.
  // Absent once the peer has ended its output; a connection that merely closes has broken.
  std::optional<size_t> read(std::span<char> room);
  size_t write(std::string_view bytes);

  // The peer's output goes on. False when it would have to wait for room.
  bool end_output();

  // True if there is more to read than the socket shows.
  bool holds_data() const;

 private:
  struct Callbacks;

  Handshake waits_for(int result) const;

  int socket_;
  int socket_error_ = 0;
  std::string protocol_;
  std::string secret_;
  ssl_st* session_ = nullptr;
  bool is_open_ = false;
};

}  // namespace covey
