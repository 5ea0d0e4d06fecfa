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

std::unique_ptr<Connection> ServerClient::connect() const {
  Fd socket;
  if (!home_to_start_.empty()) {
    socket = connect_or_start_server(home_to_start_);
  } else {
    socket = socket_.empty() ? connect_tcp(address_, kConnectPatience) : try_connect(socket_);
  }
  if (!socket) throw ConnectionError(error_text(errno));
  // Before it is sent anything, which it would carry out later.
  refuse_stopped_server(socket.get());
  auto connection = std::make_unique<Connection>(std::move(socket));
  if (uses_tls_) {
    connection->connect_tls(tls_for_client(get_env("COVEY_CA_FILE").value_or("")), address_.host,
                            now() + kConnectPatience,
                            "COVEY_CA_FILE names a file with the certificates to trust");
  }
  return connection;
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
void ServerClient::await_answer(const HttpRequest& request) const {
  pollfd answer{client_.fd(), POLLIN, 0};
  for (const Instant give_up = now() + answer_patience_; poll(&answer, 1, 250) == 0;) {
    refuse_stopped_server(answer.fd);
    if (now() < give_up) continue;
    throw Error(format("the server at {} has not answered {} {} within {}", printable(name_),
                       request.method, request.target.substr(0, request.target.find('?')),
                       format_duration(answer_patience_)),
                kExitUnavailable);
  }
}

void ServerClient::begin(const HttpRequest& request) {
  HttpRequest addressed = request;
  addressed.target.insert(0, base_path_ + "/api/v1");
  addressed.headers.emplace_back("Host", socket_.empty() ? address_.text() : "localhost");
  if (!token_.empty()) addressed.headers.emplace_back("Authorization", "Bearer " + token_);
  try {
    client_.send([this] { return connect(); }, addressed, kQuietPatience);
  } catch (const ConnectionError& error) {
    // A server that refuses a body stops reading it, and may have said why.
    if (error.timed_out() || !client_.is_connected()) throw;
  }
  await_answer(request);
  const MessageHead head = client_.read_head(answer_patience_);
  has_answered_ = true;
  if (head.status >= 300) throw_refusal(head.status, client_.read_body(kQuietPatience));
}

template <typename Attempt>
auto ServerClient::persist(Attempt attempt) {
  std::optional<Instant> give_up;
  for (Backoff pause(std::chrono::milliseconds(2), std::chrono::milliseconds(500));;
       pause.sleep()) {
    try {
      return attempt();
    } catch (const ConnectionError& error) {
      client_.disconnect();
      if (!give_up) give_up = now() + patience_;
      if (!has_answered_ || now() >= *give_up) {
        throw Error(format("cannot reach the server at {}: {}", printable(name_), error.what()),
                    kExitUnavailable);
      }
    }
  }
}

Json ServerClient::call(const HttpRequest& request) {
  Json answer = persist([&] {
    begin(request);
    return Json::parse(client_.read_body(kQuietPatience), nullptr, false);
  });
  if (answer.is_object()) return answer;
  throw Error(format("{} is not a Covey server", printable(name_)), kExitUnavailable);
}

void ServerClient::stream(const std::string& path, const BodySink& sink) {
  persist([&] { begin({"GET", path}); });
  client_.read_body(sink, kQuietPatience);
}

}  // namespace covey
