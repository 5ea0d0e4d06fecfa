#include "targets/kubernetes/api/api.h"

#include <thread>

#include "base/backoff.h"
#include "base/base64.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// The API server itself gives up after a minute.
constexpr Duration kRequestPatience = 70s;
constexpr int kPageSize = 500;

std::string message_of(int status, const std::string& answer) {
  const std::string message = text_in(Json::parse(answer, nullptr, false), {"message"});
  if (status == 401) return "the cluster does not accept these credentials; sign in again";
  return printable(message.empty() ? format("the cluster answered {} {}: {}", status,
                                            reason_phrase(status), trim(answer.substr(0, 200)))
                                   : replace_all(message, "\n", " "));
}

}  // namespace

std::string by_label(std::string_view selector) { return "labelSelector=" + url_encode(selector); }

std::string by_name(std::string_view name) {
  return "fieldSelector=" + url_encode(format("metadata.name={}", name));
}

Duration jittered(Duration pause) {
  return pause / 2 + pause * static_cast<int64_t>(random_number() % 500) / 1000;
}

KubeApi::KubeApi(SharedCluster cluster, Duration patience)
    : cluster_(std::move(cluster)), patience_(patience) {}
void KubeApi::send(const HttpRequest& request, std::string* body) {
  Instant give_up = now() + patience_;
  bool has_renewed = false;
  was_repeated_ = false;
  for (Backoff pause(100ms, 3s);;) {
    Duration wait = jittered(pause.next());
    // A connection that has been idle may have been dropped on the way.
    const bool is_fresh = !client_.is_connected();
    const Instant began = now();
    const HttpRequest addressed = cluster_->addressed(request);
    const Instant addressed_at = now();
    // A person may have been signing in.
    give_up += addressed_at - began;
    try {
      client_.send([this] { return cluster_->connect(); }, addressed, kRequestPatience);
      const MessageHead head = client_.read_head(kRequestPatience);
      if (head.status < 300) {
        if (body != nullptr) *body = client_.read_body(kRequestPatience);
        return;
      }
      const std::string answer = client_.read_body(kRequestPatience);
      if (head.status == 401 && !std::exchange(has_renewed, true) &&
          cluster_->renew_credentials(addressed_at)) {
        client_.disconnect();
        continue;
      }
      const std::chrono::seconds asked(parse_integer(head.header("retry-after")).value_or(0));
      // A 500 from a kubelet or a webhook would only come again.
      const bool passes = head.status == 429 || head.status > 501 || asked > 0s ||
                          (head.status == 500 && contains(answer, "etcdserver"));
      const Instant limit = head.status == 429 ? give_up + 1min : give_up;
      if (!passes || now() >= limit) throw KubeError(head.status, message_of(head.status, answer));
      wait = std::max<Duration>(wait, std::min<Duration>(asked, 1min));
      was_repeated_ = was_repeated_ || head.status != 429;
    } catch (const ConnectionError& error) {
      client_.disconnect();
      was_repeated_ = true;
      if (is_fresh && now() >= give_up) {
        throw Error(format("cannot reach the cluster at {}: {}",
                           printable(cluster_->config().server), error.what()),
                    kExitUnavailable);
      }
    }
    std::this_thread::sleep_for(wait);
  }
}

Json KubeApi::call(HttpRequest request, std::string content_type) {
  request.headers.emplace_back("Content-Type", std::move(content_type));
  std::string body;
  send(request, &body);
  Json answer = Json::parse(body, nullptr, false);
  if (answer.is_object()) return answer;
  throw Error(format("{} is not a Kubernetes API server", printable(cluster_->config().server)),
              kExitUnavailable);
}

Json KubeApi::get(const std::string& path) { return call({"GET", path}); }

Json KubeApi::find(const std::string& path) {
  try {
    return get(path);
  } catch (const KubeError& error) {
    if (error.status() != 404) throw;
    return nullptr;
  }
}

Json KubeApi::create(const std::string& collection, const Json& object) {
  try {
    return call({"POST", collection, dump(object)});
  } catch (const KubeError& error) {
    if (error.status() != 409 || !was_repeated_) throw;
    return get(collection + "/" + name_in(object));
  }
}

Json KubeApi::dry_run(const std::string& collection, const Json& object) {
  return call({"POST", collection + "?dryRun=All", dump(object)});
}

Json KubeApi::replace(const std::string& path, const Json& object) {
  return call({"PUT", path, dump(object)});
}

Json KubeApi::patch(const std::string& path, const Json& changes, PatchType type) {
  return call(
      {"PATCH", path, dump(changes)},
      format("application/{}merge-patch+json", type == PatchType::kStrategic ? "strategic-" : ""));
}

bool KubeApi::remove(const std::string& path, const Removal& how) {
  Json options{{"propagationPolicy", "Background"}};
  if (how.grace_seconds) options["gracePeriodSeconds"] = *how.grace_seconds;
  if (!how.uid.empty()) options["preconditions"]["uid"] = how.uid;
  try {
    call({"DELETE", path, dump(options)});
    return true;
  } catch (const KubeError& error) {
    if (error.status() != 404 && error.status() != 409) throw;
    return false;
  }
}

std::string KubeApi::list(const std::string& collection, const std::string& query,
                          const std::function<void(Json&)>& visit) {
  for (std::string next;;) {
    Json page = get(format("{}?{}&limit={}{}", collection, query, kPageSize,
                           next.empty() ? "" : "&continue=" + url_encode(next)));
    for (Json& item : page["items"]) visit(item);
    next = text_in(page, {"metadata", "continue"});
    if (next.empty()) return text_in(page, {"metadata", "resourceVersion"});
  }
}

bool KubeApi::may(std::string_view verb, std::string_view resource, std::string_view in_namespace,
                  std::string_view group) {
  const Strings parts = split(resource, '/');
  const Json attributes{{"namespace", in_namespace},
                        {"verb", verb},
                        {"group", group},
                        {"resource", parts.front()},
                        {"subresource", parts.size() > 1 ? parts.back() : ""}};
  const Json answer =
      create(collection_path("authorization.k8s.io/v1", "selfsubjectaccessreviews", ""),
             {{"spec", {{"resourceAttributes", attributes}}}});
  return value_at(answer, {"status", "allowed"}) == true;
}

void KubeApi::stream(const std::string& path, Duration quiet, const BodySink& sink,
                     const std::function<void(int)>& opened) {
  send({"GET", path}, nullptr);
  if (opened) opened(client_.fd());
  client_.read_body(sink, quiet);
}

HttpClient::Upgraded KubeApi::upgrade(const std::string& path, std::string_view protocol) {
  send({.method = "GET",
        .target = path,
        .headers = {{"Connection", "Upgrade"},
                    {"Upgrade", "websocket"},
                    {"Sec-WebSocket-Version", "13"},
                    {"Sec-WebSocket-Key", encode_base64(random_hex(8))},
                    {"Sec-WebSocket-Protocol", std::string(protocol)}}},
       nullptr);
  return client_.release();
}

}  // namespace covey
