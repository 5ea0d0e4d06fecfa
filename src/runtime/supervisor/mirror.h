#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "runtime/link/feed.h"
#include "runtime/supervisor/deputy.h"

namespace covey {

// Copies a supervisor's feed into a deputy's journal and logs, and remembers how far it has got.
class Mirror {
 public:
  // `is_new`: the feed is another than the one that was last mirrored for this job.
  Mirror(Deputy& deputy, bool is_new);

  // Where a new connection is to start. What the last one left unfinished is dropped.
  FeedPlace restart();

  void take(const Json& header, std::string_view payload);

  // The supervisor's last word.
  const std::optional<State>& ending() const { return ending_; }

 private:
  void commit();

  struct Piece {
    Output source;
    std::string bytes;
    Instant at;
    std::optional<LogGap> gap;  // In place of the rest.
  };

  Deputy& deputy_;
  Fd bookmark_;
  FeedPlace place_;
  std::vector<Piece> pieces_;
  Strings events_;
  std::optional<State> ending_;
};

}  // namespace covey
