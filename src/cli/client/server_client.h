#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "system/http/message.h"
#include "system/http/tcp.h"

namespace covey {

struct ApiRequest {
  std::string method;
  std::string path;  // Below /api/v1, with its query.
  std::string body;
  Headers headers;
  int body_file = -1;  // Sent in place of `body`.
  std::function<void(int64_t bytes)> on_progress;
};

// Talks to a server. A refusal throws HttpError. Once the server has answered, a lost connection is
// made again and the request repeated, so that a restart of the server goes unnoticed.
class ServerClient {
 public:
  // $COVEY_SERVER, with $COVEY_TOKEN. Absent if none is set.
  static std::optional<ServerClient> configured();
  // The server of this store, through its Unix socket.
  static ServerClient of_store(const std::string& home, bool starts_it);

  Json call(const ApiRequest& request);

  // Hands on the answer as it comes. One that is cut off throws ConnectionError.
  void stream(const std::string& path, const BodySink& sink);

  // As a browser would be given it. Empty for a Unix socket.
  std::string address() const;

  // For a server that cannot be reached, and for one that does not answer.
  void set_patience(Duration patience) { patience_ = patience; }
  void set_answer_patience(Duration patience) { answer_patience_ = patience; }

 private:
  ServerClient() = default;
  void connect();
  void send(const ApiRequest& request);
  MessageHead begin(const ApiRequest& request);
  void await_answer(const ApiRequest& request) const;
  void refuse_stopped_server(int socket) const;
  std::string rest_of_answer();
  template <typename Attempt>
  auto persist(Attempt attempt);

  std::string name_;
  std::string socket_;
  std::string home_to_start_;
  HostPort address_;
  std::string base_path_;
  std::string token_;
  bool uses_tls_ = false;
  Duration patience_ = std::chrono::seconds(30);
  // Longer than a server takes to read a large sweep.
  Duration answer_patience_ = std::chrono::minutes(5);
  bool has_answered_ = false;
  std::unique_ptr<Connection> connection_;
  std::unique_ptr<MessageReader> reader_;
};

}  // namespace covey
