#include "system/http/client.h"

#include <algorithm>

#include "base/format.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {

void HttpClient::send(const Connector& connect, const HttpRequest& request, Duration quiet) {
  const uint64_t size = request.body_file < 0 ? request.body.size() : file_size(request.body_file);
  std::string text = format("{} {} HTTP/1.1\r\n", request.method, request.target);
  if (request.method != "CONNECT") text += format("Content-Length: {}\r\n", size);
  for (const auto& [name, value] : request.headers) {
    if (std::ranges::any_of(value, [](unsigned char c) { return c < ' '; }))
      throw Error(format("the value for the header {} has a line break", name));
    text += format("{}: {}\r\n", name, value);
  }
  if (!connection_ || !stays_open_ || !reader_->is_done() || connection_->peer_has_left()) {
    disconnect();
    connection_ = connect();
    reader_ = std::make_unique<MessageReader>(*connection_, MessageReader::Expect::kResponses);
  }
  stays_open_ = false;
  connection_->write(text.append("\r\n").append(request.body), quiet);
  for (uint64_t sent = 0; request.body_file >= 0 && sent < size; sent += text.size()) {
    read_at(request.body_file, sent, size_t{256} << 10U, text);
    connection_->write(text, quiet);
    if (request.on_progress) request.on_progress(static_cast<int64_t>(sent + text.size()));
  }
}

MessageHead HttpClient::read_head(Duration patience) {
  MessageHead head = reader_->read_head(now() + patience);
  stays_open_ = head.keep_alive;
  return head;
}

void HttpClient::read_body(const BodySink& sink, Duration quiet) {
  while (reader_->read_body(sink, now() + quiet)) {
  }
}

std::string HttpClient::read_body(Duration quiet) {
  std::string body;
  read_body([&](std::string_view bytes) { body += bytes; }, quiet);
  return body;
}

void HttpClient::disconnect() {
  reader_.reset();
  connection_.reset();
}

HttpClient::Upgraded HttpClient::release() {
  std::string unread = std::exchange(reader_, nullptr)->take_unread();
  return {std::move(connection_), std::move(unread)};
}

}  // namespace covey
