#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "system/http/message.h"

namespace covey {

// One request and its answer, on the server's side.
class Exchange {
 public:
  // Throws HttpError for an address that cannot be read.
  Exchange(Connection& connection, MessageReader& reader, MessageHead head, bool from_own_user);

  const MessageHead& head() const { return head_; }
  const Strings& path() const { return path_; }
  const std::vector<std::pair<std::string, std::string>>& query() const { return query_; }

  // It came through the Unix socket, from the server's user or root.
  bool is_from_own_user() const { return from_own_user_; }

  // These throw HttpError for a body that is too large or too slow.
  void read_body(uint64_t limit, const BodySink& sink);
  std::string body(uint64_t limit);

  void respond(int status, std::string_view type, std::string_view body, const Headers& more = {});

  // An answer of unknown length. One that is never ended shows to the client as cut off.
  void begin_stream(std::string_view type, const Headers& more = {});
  void send(std::string_view bytes);
  void end_stream();

  // True also once a HEAD request has had its head, which is all that it wants.
  bool client_has_left() const;
  int status() const { return status_; }  // 0 until the answer has begun.
  bool leaves_connection_usable() const { return finished_ && !closes_; }

  // To be called for a known user. When connections run short, the others are dropped. Throws
  // HttpError if that user has too many.
  std::function<void(const std::string& user)> on_trusted;

 private:
  bool wants_body() const { return head_.method != "HEAD"; }
  std::string head_for(int status, std::string_view type, const Headers& more);

  Connection& connection_;
  MessageReader& reader_;
  MessageHead head_;
  Strings path_;
  std::vector<std::pair<std::string, std::string>> query_;
  bool from_own_user_;
  int status_ = 0;
  bool closes_ = false;
  bool finished_ = false;
};

}  // namespace covey
