#include "targets/kubernetes/api/watch.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <condition_variable>
#include <unordered_map>

#include "base/backoff.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/agent/masker.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_secrets.h"
#include "targets/kubernetes/api/pod_status.h"

namespace covey {

using namespace std::chrono_literals;

// What a follower's thread shares with its owner.
class StreamControl : public std::enable_shared_from_this<StreamControl> {
 public:
  explicit StreamControl(Mailbox::Sender post) : post_(std::move(post)) {}

  void stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    if (socket_) shutdown(socket_.get(), SHUT_RDWR);
    changed_.notify_all();
  }

  // False if it has been stopped.
  bool pause(Duration duration) {
    std::unique_lock lock(mutex_);
    return !changed_.wait_for(lock, duration, [this] { return stopped_; });
  }

  // Waits while the loop is far behind, so that a fast stream cannot fill the memory.
  void deliver(Callback callback) {
    constexpr int kMostInFlight = 256;
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopped_ || in_flight_ < kMostInFlight; });
    ++in_flight_;
    lock.unlock();
    post_([self = shared_from_this(), callback = std::move(callback)] {
      if (self->take_delivery()) callback();
    });
  }

  void read_lines(KubeApi& api, const std::string& path, Duration quiet,
                  const std::function<void(std::string_view lines)>& take) {
    std::string pending;
    const auto collect = [&](std::string_view bytes) {
      const size_t whole = bytes.rfind('\n') + 1;
      if (whole > 0) take(std::exchange(pending, {}).append(bytes.substr(0, whole)));
      pending += bytes.substr(whole);
    };
    api.stream(path, quiet, collect, [this](int socket) {
      const std::scoped_lock lock(mutex_);
      socket_ = Fd(fcntl(socket, F_DUPFD_CLOEXEC, 0));
      if (stopped_) shutdown(socket, SHUT_RDWR);
    });
    if (!pending.empty()) take(pending);
  }

 private:
  bool take_delivery() {
    const std::scoped_lock lock(mutex_);
    --in_flight_;
    changed_.notify_all();
    return !stopped_;
  }

  Mailbox::Sender post_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Fd socket_;
  int in_flight_ = 0;
  bool stopped_ = false;
};

namespace {

// Lists a collection and then follows its changes, on a thread of its own. After a version has
// expired it lists again, and reports what has gone meanwhile.
class Watcher {
 public:
  Watcher(SharedCluster cluster, std::shared_ptr<StreamControl> control, std::string collection,
          std::string query, ObjectWatch::Handlers handlers)
      : api_(std::move(cluster), {}),
        control_(std::move(control)),
        collection_(std::move(collection)),
        query_(std::move(query)),
        handlers_(std::make_shared<ObjectWatch::Handlers>(std::move(handlers))) {}

  void run() {
    Backoff backoff(100ms, 10s);
    for (Duration pause{}; control_->pause(jittered(pause));) {
      try {
        if (version_.empty()) list();
        watch();
        backoff.reset();
        pause = backoff.next();
      } catch (const Error& error) {
        const auto* refusal = dynamic_cast<const KubeError*>(&error);
        // 504 is the answer to a version from the future, as after etcd was restored.
        if (refusal != nullptr && (refusal->status() == 410 || refusal->status() == 504)) {
          version_.clear();
        } else if (dynamic_cast<const ConnectionError*>(&error) == nullptr) {
          report(error.what());
        }
        pause = std::min<Duration>(backoff.next(), refusal != nullptr ? 10s : 2s);
      }
    }
  }

 private:
  void list() {
    auto unseen = known_;
    std::string version = api_.list(collection_, query_, [&](Json& object) {
      unseen.erase(key_of(object));
      take(std::move(object), false);
    });
    for (const auto& [key, uid] : unseen) take(stub_of(key, uid), true);
    version_ = std::move(version);
    report({});
    if (handlers_->on_listed) control_->deliver(handlers_->on_listed);
  }

  void watch() {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(jittered(10min));
    const std::string path =
        format("{}?{}&watch=1&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
               collection_, query_, url_encode(version_), seconds.count());
    control_->read_lines(api_, path, seconds + 30s, [this](std::string_view lines) {
      for (const std::string& line : split(trim(lines), '\n')) hear(line);
    });
    report({});
  }

  void hear(const std::string& line) {
    Json event = Json::parse(line, nullptr, false);
    const std::string type = text_in(event, {"type"});
    if (type.empty()) throw ConnectionError("a watch was cut short");
    Json& object = event["object"];
    if (type == "ERROR")
      throw KubeError(static_cast<int>(number_in(object, {"code"})), text_in(object, {"message"}));
    report({});
    version_ = text_in(object, {"metadata", "resourceVersion"});
    if (type != "BOOKMARK") take(std::move(object), type == "DELETED");
  }

  static std::string key_of(const Json& object) {
    return text_in(object, {"metadata", "namespace"}) + "/" + name_in(object);
  }

  static Json stub_of(const std::string& key, const std::string& uid) {
    const Strings parts = split(key, '/');
    return {{"metadata", {{"namespace", parts.front()}, {"name", parts.back()}, {"uid", uid}}}};
  }

  void take(Json object, bool is_gone) {
    const std::string key = key_of(object);
    // It was replaced by one of the same name while the watch was broken.
    if (const auto old = known_.find(key); old != known_.end() && old->second != uid_in(object))
      hand_on(stub_of(key, old->second), true);
    known_[key] = uid_in(object);
    if (is_gone) known_.erase(key);
    if (handlers_->trim) handlers_->trim(object);
    if (object["metadata"].is_object()) object["metadata"].erase("managedFields");
    hand_on(std::move(object), is_gone);
  }

  void hand_on(Json object, bool is_gone) {
    control_->deliver([handlers = handlers_, shared = std::make_shared<Json>(std::move(object)),
                       is_gone] { handlers->on_change(*shared, is_gone); });
  }

  void report(const std::string& problem) {
    if (std::exchange(problem_, problem) == problem || !handlers_->on_trouble) return;
    control_->deliver([handlers = handlers_, problem] { handlers->on_trouble(problem); });
  }

  KubeApi api_;
  std::shared_ptr<StreamControl> control_;
  std::string collection_;
  std::string query_;
  std::shared_ptr<ObjectWatch::Handlers> handlers_;
  std::string version_;
  std::string problem_;
  std::unordered_map<std::string, std::string> known_;  // Uids, by namespace and name.
};

// Follows one container's log to its end. After a break it asks again from the last line's time.
class ContainerLogReader {
 public:
  ContainerLogReader(SharedCluster cluster, StreamControl& control, std::string pod_path,
                     std::string container, LogFollower::Sink sink, Instant since)
      : api_(std::move(cluster), {}),
        control_(control),
        pod_path_(std::move(pod_path)),
        container_(std::move(container)),
        sink_(std::move(sink)),
        last_(since) {}

  void run() {
    Backoff backoff(100ms, 5s);
    for (Duration pause{}; control_.pause(pause) && !try_to_finish();) pause = backoff.next();
    pass_on(masker_.finish());
    control_.deliver([sink = sink_] { sink({}, {}); });
  }

 private:
  bool try_to_finish() {
    try {
      // In this order: what is read of a container that had ended is all that there is.
      const Json pod = api_.find(pod_path_);
      if (pod.is_null() || !learn_secrets(pod)) return true;
      const bool had_ended = is_finished(pod) || termination_of(pod, container_).is_object();
      try {
        read();
      } catch (const KubeError&) {
        if (!had_ended) throw;
      }
      return had_ended;
    } catch (const KubeError& error) {
      return error.status() == 403;
    } catch (const Error&) {
      return false;
    }
  }

  // False if the log cannot be masked.
  bool learn_secrets(const Json& pod) {
    try {
      if (!knows_secrets_) secrets_ = forms_of_secrets(secrets_for_log(api_, pod, container_));
      knows_secrets_ = true;
    } catch (const KubeError& error) {
      if (error.status() != 403 && error.status() != 404) throw;
      last_ = now();
      pass_on(
          format("covey: this log is left out, since its secrets cannot be masked: {}; "
                 "`kubectl logs {} -c {}` shows it while the pod exists\n",
                 error.what(), name_in(pod), container_));
    }
    return knows_secrets_;
  }

  void read() {
    // The server rounds `sinceTime` down to a second, so some lines come again.
    const Instant seen = last_;
    std::string path =
        format("{}/log?container={}&follow=true&timestamps=true", pod_path_, container_);
    if (seen != Instant()) path += "&sinceTime=" + url_encode(format_api_time(seen));
    control_.read_lines(api_, path, 1h, [&](std::string_view lines) {
      std::string text;
      while (!lines.empty()) {
        const std::string_view line =
            lines.substr(0, std::min(lines.find('\n'), lines.size() - 1) + 1);
        lines.remove_prefix(line.size());
        const auto at = parse_api_time(line.substr(0, line.find(' ')));
        if (!at || *at <= seen) continue;
        last_ = std::max(last_, *at);
        text += line.substr(line.find(' ') + 1);
      }
      pass_on(masker_.feed(text));
    });
  }

  void pass_on(std::string_view bytes) {
    if (bytes.empty()) return;
    control_.deliver([sink = sink_, text = std::string(bytes), at = last_] { sink(text, at); });
  }

  KubeApi api_;
  StreamControl& control_;
  std::string pod_path_;
  std::string container_;
  LogFollower::Sink sink_;
  Instant last_;
  Strings secrets_;
  Masker masker_{secrets_};
  bool knows_secrets_ = false;
};

}  // namespace

ObjectWatch::ObjectWatch(SharedCluster cluster, Mailbox::Sender post, std::string collection,
                         std::string query, Handlers handlers)
    : control_(std::make_shared<StreamControl>(std::move(post))) {
  start_thread([watcher = std::make_shared<Watcher>(std::move(cluster), control_,
                                                    std::move(collection), std::move(query),
                                                    std::move(handlers))] { watcher->run(); });
}

ObjectWatch::~ObjectWatch() { control_->stop(); }

LogFollower::LogFollower(SharedCluster cluster, Mailbox::Sender post, std::string pod_path,
                         std::string container, Sink sink, Instant since)
    : control_(std::make_shared<StreamControl>(std::move(post))) {
  start_thread([cluster = std::move(cluster), control = control_, pod_path = std::move(pod_path),
                container = std::move(container), sink = std::move(sink), since] {
    ContainerLogReader(cluster, *control, pod_path, container, sink, since).run();
  });
}

LogFollower::~LogFollower() { control_->stop(); }

}  // namespace covey
