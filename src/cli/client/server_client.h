#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "system/http/client.h"
#include "system/http/tcp.h"

namespace covey {

// Talks to a server. A refusal throws HttpError. Once the server has answered, a lost connection is
// made again and the request repeated, so that a restart of the server goes unnoticed.
class ServerClient {
 public:
  // $COVEY_SERVER, with $COVEY_TOKEN. Absent if none is set.
  static std::optional<ServerClient> configured();
  // The server of this store, through its Unix socket.
  static ServerClient of_store(const std::string& home, bool starts_it);

  // Its target is below /api/v1.
  Json call(const HttpRequest& request);

  // Hands on the answer as it comes. One that is cut off throws ConnectionError.
  void stream(const std::string& path, const BodySink& sink);

  // As a browser would be given it. Empty for a Unix socket.
  std::string address() const;

  // For a server that cannot be reached, and for one that does not answer.
  void set_patience(Duration patience) { patience_ = patience; }
  void set_answer_patience(Duration patience) { answer_patience_ = patience; }

 private:
  ServerClient() = default;
  std::unique_ptr<Connection> connect() const;
  void begin(const HttpRequest& request);
  void await_answer(const HttpRequest& request) const;
  void refuse_stopped_server(int socket) const;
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
  HttpClient client_;
};

}  // namespace covey
