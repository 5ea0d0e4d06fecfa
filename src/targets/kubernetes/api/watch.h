#pragma once

// Following what the API server streams, each on a thread of its own. Handlers are called through
// a mailbox, so in its loop, and never after the follower has been destroyed there.

#include <functional>
#include <memory>
#include <string>
#include <unordered_set>

#include "base/json_fwd.h"
#include "system/os/mailbox.h"
#include "targets/kubernetes/api/cluster.h"

namespace covey {

class StreamControl;

// Lists, then watches. It outlasts restarts of the API server, and lists again when its place in
// the history has expired.
class ObjectWatch {
 public:
  struct Handlers {
    // Of one that went while the watch was broken, only the name, namespace and uid are known.
    std::function<void(Json& object, bool is_gone)> on_change;
    Callback on_listed;  // After each list. May be empty, as may the rest.
    // The watch keeps trying. An empty text says that it works again.
    std::function<void(const std::string& problem)> on_trouble;
    // Runs on the watch's thread, to drop what is not needed before it is queued.
    std::function<void(Json& object)> trim;
  };

  ObjectWatch(SharedCluster cluster, Mailbox::Sender post, std::string collection,
              std::string query, Handlers handlers);
  ObjectWatch(const ObjectWatch&) = delete;
  ObjectWatch& operator=(const ObjectWatch&) = delete;
  ~ObjectWatch();

 private:
  std::shared_ptr<StreamControl> control_;
};

// One container's log from its start, each line once, until the container has ended. The pod's
// secrets are masked. If they cannot be read, a line that says so takes the place of the log.
class LogFollower {
 public:
  // Empty `bytes` is the end. Only lines after `since` are passed on.
  using Sink = std::function<void(std::string_view bytes, Instant at)>;

  LogFollower(SharedCluster cluster, Mailbox::Sender post, std::string pod_path,
              std::string container, Sink sink, Instant since = {});
  LogFollower(const LogFollower&) = delete;
  LogFollower& operator=(const LogFollower&) = delete;
  ~LogFollower();

 private:
  std::shared_ptr<StreamControl> control_;
};

}  // namespace covey
