#pragma once

// Reading HTTP/1.1 messages. Beast parses them, and is kept out of headers for the sake of build
// time.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "system/http/connection.h"

namespace covey {

using Headers = std::map<std::string, std::string>;  // Names are in lower case.
using BodySink = std::function<void(std::string_view bytes)>;

// A request that is answered with this status.
class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message, int exit_code = kExitUnavailable)
      : Error(message, exit_code), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

struct MessageHead {
  std::string method;
  std::string target;
  int status = 0;
  Headers headers;
  std::optional<uint64_t> content_length;
  bool keep_alive = false;
  bool understands_chunks = false;

  std::string header(const std::string& name) const;
};

// The messages that arrive on a connection, one after another. A malformed one throws HttpError.
class MessageReader {
 public:
  enum class Expect : uint8_t { kRequests, kResponses };

  MessageReader(Connection& connection, Expect expect);
  ~MessageReader();

  // False if the connection is closed, or stays silent until `deadline`.
  bool await_message(Instant deadline);
  MessageHead read_head(Instant deadline);

  // Hands on what has come of the body. False once there is no more.
  bool read_body(const BodySink& sink, Instant deadline);
  bool is_done() const;

  // What has come after the head, for a connection that stops speaking HTTP.
  std::string take_unread() { return std::move(buffer_); }

  class Parser;

 private:
  void feed(Instant deadline);

  Connection& connection_;
  Expect expect_;
  std::string buffer_;
  std::unique_ptr<Parser> parser_;
};

std::string_view reason_phrase(int status);

// For one segment of a path, or a name or value of a query.
std::string url_encode(std::string_view text);
std::string url_decode(std::string_view text);

}  // namespace covey
