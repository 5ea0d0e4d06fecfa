#include "system/http/exchange.h"

#include "base/format.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr Duration kBodyPatience = std::chrono::seconds(10);
constexpr uint64_t kSlowestBytesPerSecond = 16 << 10;
// Long enough for a person who reads logs through a pager; their client reconnects after that.
constexpr Duration kReaderPatience = std::chrono::minutes(5);

}  // namespace

Exchange::Exchange(Connection& connection, MessageReader& reader, MessageHead head,
                   bool from_own_user)
    : connection_(connection),
      reader_(reader),
      head_(std::move(head)),
      from_own_user_(from_own_user) {
  std::string_view target = head_.target;
  // As a proxy may send it.
  if (target.starts_with("http://") || target.starts_with("https://"))
    target.remove_prefix(std::min(target.find('/', target.find("//") + 2), target.size()));
  // Such a body has no known end, and would be read as the next request.
  if (head_.headers.contains("transfer-encoding") &&
      !equal_ignoring_case(head_.header("transfer-encoding"), "chunked")) {
    throw HttpError(400, "the only Transfer-Encoding that this server reads is chunked");
  }
  const size_t mark = std::min(target.find('?'), target.size());
  for (const std::string& segment : split(target.substr(0, mark), '/')) {
    if (!segment.empty()) path_.push_back(url_decode(segment));
  }
  for (const std::string& pair :
       split(replace_all(target.substr(std::min(mark + 1, target.size())), "+", " "), '&')) {
    const size_t equals = pair.find('=');
    if (pair.empty()) continue;
    query_.emplace_back(url_decode(pair.substr(0, equals)),
                        equals == std::string::npos ? "true" : url_decode(pair.substr(equals + 1)));
  }
}

void Exchange::read_body(uint64_t limit, const BodySink& sink) {
  const auto check_size = [&](uint64_t size) {
    if (size <= limit) return;
    throw HttpError(
        413, "the request is larger than the limit of " + format_size(static_cast<int64_t>(limit)));
  };
  check_size(head_.content_length.value_or(0));
  if (const std::string coding = head_.header("content-encoding");
      !coding.empty() && !equal_ignoring_case(coding, "identity")) {
    throw HttpError(415, "send the body as it is, with no Content-Encoding");
  }
  if (head_.understands_chunks && equal_ignoring_case(head_.header("expect"), "100-continue")) {
    connection_.write("HTTP/1.1 100 Continue\r\n\r\n", kBodyPatience);
  }
  const Instant start = now();
  uint64_t received = 0;
  const BodySink counting = [&](std::string_view bytes) {
    check_size(received += bytes.size());
    sink(bytes);
  };
  try {
    const auto earned = [&] { return std::chrono::seconds(received / kSlowestBytesPerSecond); };
    while (reader_.read_body(counting,
                             std::min(start + earned(), now() + kReaderPatience) + kBodyPatience)) {
    }
  } catch (const ConnectionError& error) {
    throw HttpError(error.timed_out() ? 408 : 400,
                    format("the request's body is incomplete: {}", error.what()));
  }
}

std::string Exchange::body(uint64_t limit) {
  std::string text;
  read_body(limit, [&](std::string_view bytes) { text += bytes; });
  return text;
}

std::string Exchange::head_for(int status, std::string_view type, const Headers& more) {
  status_ = status;
  closes_ = closes_ || !head_.keep_alive || !reader_.is_done();
  std::string text = format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nCache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\nConnection: {}\r\n",
      status, reason_phrase(status), type, closes_ ? "close" : "keep-alive");
  for (const auto& [name, value] : more) text += format("{}: {}\r\n", name, value);
  return text;
}

void Exchange::respond(int status, std::string_view type, std::string_view body,
                       const Headers& more) {
  std::string text =
      head_for(status, type, more) + format("Content-Length: {}\r\n\r\n", body.size());
  if (wants_body()) text += body;
  connection_.write(text, kReaderPatience);
  finished_ = true;
}

void Exchange::begin_stream(std::string_view type, const Headers& more) {
  closes_ = !head_.understands_chunks;
  connection_.write(head_for(200, type, more) +
                        (head_.understands_chunks ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n"),
                    kReaderPatience);
  finished_ = !wants_body();
}

void Exchange::send(std::string_view bytes) {
  if (bytes.empty() || !wants_body()) return;
  connection_.write(
      head_.understands_chunks ? format("{:x}\r\n{}\r\n", bytes.size(), bytes) : std::string(bytes),
      kReaderPatience);
}

void Exchange::end_stream() {
  if (head_.understands_chunks && wants_body()) connection_.write("0\r\n\r\n", kReaderPatience);
  finished_ = true;
}

bool Exchange::client_has_left() const {
  return (status_ != 0 && !wants_body()) || connection_.peer_has_left();
}

}  // namespace covey
