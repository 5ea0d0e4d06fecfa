#include "cli/client/server_client.h"

#include <unistd.h>

#include <cerrno>

#include <poll.h>
#include "base/backoff.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/client/background_server.h"
#include "job/spec/diagnostics.h"
#include "runtime/store/server_lock.h"
#include "system/http/url.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr Duration kConnectPatience = std::chrono::seconds(10);

constexpr Duration kQuietPatience = std::chrono::minutes(1);

[[noreturn]] void throw_refusal(int status, const std::string& body) {
  const Json answer = Json::parse(body, nullptr, false);
  std::string message = format("the server answered {} {}", status, reason_phrase(status));
  if (answer.contains("error") && answer["error"].is_string()) {
    Strings lines = split(answer["error"].get<std::string>(), '\n');
    for (std::string& line : lines) line = printable(line);
    message = join(lines, "\n");
  }
  const bool is_bad_input = status == 400 || status == 404 || status == 413 || status == 422;
  throw HttpError(status, message, is_bad_input ? kExitBadInput : kExitUnavailable);
}

}  // namespace

std::optional<ServerClient> ServerClient::configured() {
  const std::string stated(trim(get_env("COVEY_SERVER").value_or("")));
  if (stated.empty()) return std::nullopt;
  ServerClient client;
  client.name_ = stated;
  client.token_ = trim(get_env("COVEY_TOKEN").value_or(""));
  if (!only_alphanumeric_or(client.token_, "-._~+/="))
    throw Error("COVEY_TOKEN has characters that no token has");
  if (stated.starts_with("unix:") || stated.starts_with('/')) {
    client.socket_ =
        stated.substr(stated.find('/') == std::string::npos ? 5 : stated.find(':') + 1);
    return client;
  }
  // A token crosses the network in the clear only if the user has said so.
  const auto bare = parse_host_port(stated.substr(0, stated.find('/')));
  const auto url =
      parse_url(!bare ? stated : (bare->is_loopback() ? "http://" : "https://") + stated);
  if (!url || !url->user.empty())
    throw Error("COVEY_SERVER has to be like https://HOST:PORT, HOST:PORT or unix:PATH");
  client.address_ = url->address;
  client.base_path_ = url->path;
  client.uses_tls_ = url->uses_tls;
  return client;
}

ServerClient ServerClient::of_store(const std::string& home, bool starts_it) {
  ServerClient client;
  client.name_ = client.socket_ = server_socket(home);
  if (starts_it) client.home_to_start_ = home;
  client.has_answered_ = starts_it;
  return client;
}

std::string ServerClient::address() const {
  if (!socket_.empty()) return {};
  return format("{}://{}{}", uses_tls_ ? "https" : "http", address_.text(), base_path_);
}

void ServerClient::connect() {
  Fd socket;
  if (!home_to_start_.empty()) {
    socket = connect_or_start_server(home_to_start_);
  } else {
    socket = socket_.empty() ? connect_tcp(address_, kConnectPatience) : try_connect(socket_);
  }
  if (!socket) throw ConnectionError(error_text(errno));
  connection_ = std::make_unique<Connection>(std::move(socket));
  reader_ = std::make_unique<MessageReader>(*connection_, MessageReader::Expect::kResponses);
  if (uses_tls_) {
    connection_->connect_tls(tls_for_client(get_env("COVEY_CA_FILE").value_or("")), address_.host,
                             now() + kConnectPatience,
                             "COVEY_CA_FILE names a file with the certificates to trust");
  }
}

void ServerClient::send(const ApiRequest& request) {
  const uint64_t size = request.body_file < 0 ? request.body.size() : file_size(request.body_file);
  std::string text =
      format("{} {}/api/v1{} HTTP/1.1\r\nHost: {}\r\nContent-Length: {}\r\n", request.method,
             base_path_, request.path, socket_.empty() ? address_.text() : "localhost", size);
  if (!token_.empty()) text += format("Authorization: Bearer {}\r\n", token_);
  for (const auto& [name, value] : request.headers) text += format("{}: {}\r\n", name, value);
  connection_->write(text.append("\r\n").append(request.body), kQuietPatience);
  for (uint64_t sent = 0; request.body_file >= 0 && sent < size; sent += text.size()) {
    read_at(request.body_file, sent, size_t{256} << 10U, text);
    connection_->write(text, kQuietPatience);
    if (request.on_progress) request.on_progress(static_cast<int64_t>(sent + text.size()));
  }
}

void ServerClient::refuse_stopped_server(int socket) const {
  // A moment's stop, by a debugger say, is waited out.
  for (int looks = 0; const auto pid = socket_.empty() ? std::nullopt : stopped_peer(socket);
       usleep(100'000)) {
    if (++looks < 30) continue;
    throw Error(format("the server, process {0}, has been stopped by a signal; `kill -CONT {0}` "
                       "lets it go on, and `covey server stop` ends it",
                       *pid),
                kExitUnavailable);
  }
}

// Not tried again, since the server may be at work on it.
void ServerClient::await_answer(const ApiRequest& request) const {
  pollfd answer{connection_->fd(), POLLIN, 0};
  for (const Instant give_up = now() + answer_patience_; poll(&answer, 1, 250) == 0;) {
    refuse_stopped_server(answer.fd);
    if (now() < give_up) continue;
    throw Error(format("the server at {} has not answered {} {} within {}", printable(name_),
                       request.method, request.path.substr(0, request.path.find('?')),
                       format_duration(answer_patience_)),
                kExitUnavailable);
  }
}

MessageHead ServerClient::begin(const ApiRequest& request) {
  if (!connection_ || !reader_->is_done() || connection_->peer_has_left()) connect();
  try {
    send(request);
  } catch (const ConnectionError& error) {
    // A server that refuses a body stops reading it, and may have said why.
    if (error.timed_out()) throw;
  }
  await_answer(request);
  MessageHead head = reader_->read_head(now() + answer_patience_);
  has_answered_ = true;
  if (head.status >= 300) throw_refusal(head.status, rest_of_answer());
  return head;
}

std::string ServerClient::rest_of_answer() {
  std::string body;
  while (
      reader_->read_body([&](std::string_view bytes) { body += bytes; }, now() + kQuietPatience)) {
  }
  return body;
}

template <typename Attempt>
auto ServerClient::persist(Attempt attempt) {
  std::optional<Instant> give_up;
  for (Backoff pause(std::chrono::milliseconds(2), std::chrono::milliseconds(500));;
       pause.sleep()) {
    try {
      return attempt();
    } catch (const ConnectionError& error) {
      reader_.reset();
      connection_.reset();
      if (!give_up) give_up = now() + patience_;
      if (!has_answered_ || now() >= *give_up) {
        throw Error(format("cannot reach the server at {}: {}", printable(name_), error.what()),
                    kExitUnavailable);
      }
    }
  }
}

Json ServerClient::call(const ApiRequest& request) {
  Json answer = persist([&] {
    begin(request);
    return Json::parse(rest_of_answer(), nullptr, false);
  });
  if (answer.is_object()) return answer;
  throw Error(format("{} is not a Covey server", printable(name_)), kExitUnavailable);
}

void ServerClient::stream(const std::string& path, const BodySink& sink) {
  persist([&] { return begin({"GET", path}); });
  while (reader_->read_body(sink, now() + kQuietPatience)) {
  }
}

}  // namespace covey
