#pragma once

// A stream of bytes, plain or under TLS, on which every wait has a deadline.

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/time.h"
#include "system/os/fd.h"

struct ssl_st;
struct ssl_ctx_st;

namespace covey {

class ConnectionError : public Error {
 public:
  explicit ConnectionError(const std::string& message, bool timed_out = false)
      : Error(message, kExitUnavailable), timed_out_(timed_out) {}

  bool timed_out() const { return timed_out_; }

 private:
  bool timed_out_;
};

// The machine has answered that nothing listens there.
class ConnectionRefused : public ConnectionError {
 public:
  using ConnectionError::ConnectionError;
};

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// These throw Error. Without `authorities`, a client trusts what the system does.
TlsContext tls_for_server(const std::string& certificate_file, const std::string& key_file);
TlsContext tls_for_client(const std::string& authorities);

// A client's certificate, with any chain, and its key, as PEM.
struct TlsIdentity {
  std::string certificate;
  std::string key;
};
// For a client whose settings are in memory: `authorities` is PEM too.
TlsContext tls_for_peer(const std::string& authorities, bool verifies, const TlsIdentity& identity);

// Failures throw ConnectionError.
class Connection {
 public:
  explicit Connection(Fd socket);

  void accept_tls(const TlsContext& context, Instant deadline);
  // The server has to prove that it is `host`. If it cannot, the Error ends with `advice`.
  void connect_tls(const TlsContext& context, const std::string& host, Instant deadline,
                   std::string_view advice);

  // Appends to `buffer`. False at the end of the stream.
  bool read_some(std::string& buffer, Instant deadline);

  // The same without waiting.
  enum class Arrival : uint8_t { kBytes, kNothing, kEnd };
  Arrival read_now(std::string& buffer);

  // `patience` starts anew whenever the peer takes some.
  void write(std::string_view bytes, Duration patience);

  bool peer_has_left() const;

  // Closing with input unread would reset the connection, and the peer might miss the answer.
  void close_gently();

  int fd() const { return socket_.get(); }

 private:
  struct FreeTls {
    void operator()(ssl_st* session) const;
  };

  void start_tls(const TlsContext& context);
  void await(short events, Instant deadline) const;
  short needed_by_tls(int result) const;
  void await_tls(int result, Instant deadline) const;

  Fd socket_;
  short awaited_ = 0;  // What a read that found nothing has to wait for.
  std::unique_ptr<ssl_st, FreeTls> tls_;
};

}  // namespace covey
