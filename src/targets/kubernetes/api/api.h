#pragma once

// Requests to the Kubernetes API.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "system/http/message.h"
#include "targets/kubernetes/api/cluster.h"

namespace covey {

// The API server's refusal. Its text is the server's own message.
class KubeError : public HttpError {
 public:
  KubeError(int status, const std::string& message)
      : HttpError(
            status, message,
            status == 400 || status == 413 || status == 422 ? kExitBadInput : kExitUnavailable) {}
};

enum class PatchType : uint8_t { kMerge, kStrategic };

// One connection, for one thread at a time. A request is repeated while the server is away or
// busy, for as long as `patience`, and then throws Error. A refusal throws KubeError.
class KubeApi {
 public:
  explicit KubeApi(SharedCluster cluster, Duration patience = std::chrono::minutes(2));

  const SharedCluster& cluster() const { return cluster_; }

  Json get(const std::string& path);
  // Null if there is none.
  Json find(const std::string& path);

  // If a repeat of the request finds the object there, that is the result.
  Json create(const std::string& collection, const Json& object);
  // The object as admission would leave it. Nothing is stored.
  Json dry_run(const std::string& collection, const Json& object);
  Json replace(const std::string& path, const Json& object);
  Json patch(const std::string& path, const Json& changes, PatchType type = PatchType::kMerge);

  struct Removal {
    std::optional<int64_t> grace_seconds;
    std::string uid;  // Only the object that has it.
  };
  // What it owns follows in the background. False if it was gone already.
  bool remove(const std::string& path, const Removal& how = {});

  // Page by page. Returns the version from which to watch. Throws KubeError 410 if that expires
  // on the way.
  std::string list(const std::string& collection, const std::string& query,
                   const std::function<void(Json&)>& visit);

  // Whether RBAC lets us. `resource` is like "pods" or "pods/exec".
  bool may(std::string_view verb, std::string_view resource, std::string_view in_namespace,
           std::string_view group = "");

  // An answer that keeps coming. `opened` gets the socket, whose shutdown ends it. A break throws
  // ConnectionError, as does silence for longer than `quiet`.
  void stream(const std::string& path, Duration quiet, const BodySink& sink,
              const std::function<void(int socket)>& opened = {});

  // Gives up the connection, which speaks `protocol` over a WebSocket from here on.
  HttpClient::Upgraded upgrade(const std::string& path, std::string_view protocol);

 private:
  // Returns once the head of a successful answer has come, and with `body` its body too.
  void send(const HttpRequest& request, std::string* body);
  Json call(HttpRequest request, std::string content_type = "application/json");

  SharedCluster cluster_;
  Duration patience_;
  HttpClient client_;
  bool was_repeated_ = false;
};

// "labelSelector=...", for `list` and watches.
std::string by_label(std::string_view selector);
std::string by_name(std::string_view name);

// Between a half and the whole of `pause`, so that clients do not return in step.
Duration jittered(Duration pause);

}  // namespace covey
