#include "system/http/message.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "base/format.h"
#include "base/text.h"

namespace covey {

namespace beast = boost::beast;

class MessageReader::Parser {
 public:
  virtual ~Parser() = default;
  virtual size_t parse(std::string_view bytes, beast::error_code& error) = 0;
  virtual void parse_end(beast::error_code& error) = 0;
  virtual bool has_head() const = 0;
  virtual bool is_complete() const = 0;

  MessageHead head;
  size_t head_bytes = 0;
  std::string body;
};

namespace {

constexpr uint32_t kMostHeadBytes = 32U << 10U;

template <bool kIsRequest>
class BeastParser final : public MessageReader::Parser, beast::http::basic_parser<kIsRequest> {
 public:
  BeastParser() {
    this->header_limit(kMostHeadBytes);
    this->body_limit(boost::none);
  }

  size_t parse(std::string_view bytes, beast::error_code& error) override {
    return this->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
  }
  void parse_end(beast::error_code& error) override { this->put_eof(error); }
  bool has_head() const override { return has_head_; }
  bool is_complete() const override { return this->is_done(); }

 private:
  using Text = beast::string_view;
  using Problem = beast::error_code;
  using Length = boost::optional<uint64_t>;

  void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                       Problem& /*error*/) override {
    head.method = method;
    head.target = target;
    head.understands_chunks = version >= 11;
  }
  void on_response_impl(int status, Text /*reason*/, int /*version*/, Problem& /*error*/) override {
    head.status = status;
  }
  void on_field_impl(beast::http::field /*field*/, Text name, Text value,
                     Problem& /*error*/) override {
    if (!has_head_) head.headers[lower(name)] = value;
  }
  void on_header_impl(Problem& /*error*/) override {
    has_head_ = true;
    head.keep_alive = this->keep_alive();
    if (const Length length = this->content_length()) head.content_length = *length;
  }
  size_t on_body_impl(Text bytes, Problem& /*error*/) override {
    body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, Text bytes, Problem& error) override {
    return on_body_impl(bytes, error);
  }
  void on_body_init_impl(const Length& /*length*/, Problem& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, Problem& /*error*/) override {}
  void on_finish_impl(Problem& /*error*/) override {}

  bool has_head_ = false;
};

}  // namespace

std::string MessageHead::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

MessageReader::MessageReader(Connection& connection, Expect expect)
    : connection_(connection), expect_(expect) {}
MessageReader::~MessageReader() = default;

bool MessageReader::await_message(Instant deadline) {
  try {
    return !buffer_.empty() || connection_.read_some(buffer_, deadline);
  } catch (const ConnectionError&) {
    return false;
  }
}

// Parses some of the buffer, or else reads more.
void MessageReader::feed(Instant deadline) {
  beast::error_code error = beast::http::error::need_more;
  const bool in_head = !parser_->has_head();
  const size_t parsed = buffer_.empty() ? 0 : parser_->parse(buffer_, error);
  buffer_.erase(0, parsed);
  if (in_head) parser_->head_bytes += parsed;
  // Beast limits neither headers that come a few at a time, nor the line that opens a chunk.
  if (error == beast::http::error::header_limit || parser_->head_bytes > kMostHeadBytes ||
      (error == beast::http::error::need_more && buffer_.size() > kMostHeadBytes)) {
    throw HttpError(431, "the headers are larger than the limit of 32 KiB");
  }
  if (error == beast::http::error::need_more) {
    if (connection_.read_some(buffer_, deadline)) return;
    if (parser_->has_head()) parser_->parse_end(error);
    if (error) throw ConnectionError("the connection was closed");
  }
  if (error) throw HttpError(400, "this is not HTTP: " + error.message());
}

MessageHead MessageReader::read_head(Instant deadline) {
  if (expect_ == Expect::kRequests) {
    parser_ = std::make_unique<BeastParser<true>>();
  } else {
    parser_ = std::make_unique<BeastParser<false>>();
  }
  while (!parser_->has_head()) feed(deadline);
  return std::move(parser_->head);
}

bool MessageReader::read_body(const BodySink& sink, Instant deadline) {
  while (parser_->body.empty() && !parser_->is_complete()) feed(deadline);
  if (parser_->body.empty()) return false;
  sink(parser_->body);
  parser_->body.clear();
  return true;
}

bool MessageReader::is_done() const { return parser_ && parser_->is_complete(); }

std::string_view reason_phrase(int status) {
  return beast::http::obsolete_reason(static_cast<beast::http::status>(status));
}

std::string url_encode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const bool plain = is_word_character(c) || c == '-' || c == '.' || c == '~';
    encoded += plain ? std::string(1, c) : format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

std::string url_decode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i];
      continue;
    }
    const std::string_view digits = text.substr(i + 1, 2);
    const int64_t byte = digits.size() == 2 ? parse_integer(digits, 16).value_or(0) : 0;
    if (byte <= 0) throw HttpError(400, "the address has a malformed %-escape");
    decoded += static_cast<char>(byte);
    i += 2;
  }
  return decoded;
}

}  // namespace covey
