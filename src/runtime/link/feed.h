#pragma once

// A job's journal and logs as a stream of frames, for a mirror of them on another machine.

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/json_fwd.h"
#include "core/lifecycle/state.h"
#include "runtime/job_dir.h"
#include "system/os/fd.h"

namespace covey {

// How far a mirror has got, in bytes of the journal and of the logs' index, and of output.
struct FeedPlace {
  uint64_t journal = 0;
  uint64_t logs = 0;
  uint64_t output = 0;
};
void to_json(Json& json, const FeedPlace& value);
void from_json(const Json& json, FeedPlace& value);

// The frames are `output`, `gap` and `event`, then a `place` that commits them. `current` follows
// when all that there was has been sent, and `over` when no more will come.
class Feed {
 public:
  using Sink = std::function<void(const Json& header, std::string_view payload)>;

  Feed(JobDir dir, FeedPlace from);

  // Sends what is new. False if there was nothing.
  bool send_news(const Sink& sink);
  bool is_over() const { return is_over_; }

 private:
  JobDir dir_;
  FeedPlace place_;
  bool was_current_ = false;
  bool is_over_ = false;
};

// For whoever ran the supervisor, once nothing of the job is left.
void mark_feed_over(const JobDir& dir, const State& state);
bool is_feed_over(const JobDir& dir);

// The gate's side: sends the feed, and passes the visitor's requests on to the supervisor.
void serve_feed(const Fd& visitor, const Json& request, const JobDir& dir);

}  // namespace covey
