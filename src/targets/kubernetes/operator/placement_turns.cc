#include "targets/kubernetes/operator/placement_turns.h"

#include <algorithm>

namespace covey {

void PlacementTurns::note(const std::string& job, bool wants_turn) {
  const auto place = std::ranges::find(line_, job);
  const bool is_first = place == line_.begin();
  if (wants_turn) {
    if (place == line_.end()) line_.push_back(job);
    if (is_first) limit_turn();
  } else if (place != line_.end()) {
    line_.erase(place);
    if (!is_first || line_.empty()) return;
    limit_turn();
    wake_(line_.front());
  }
}

// A job whose requests hang, as on a webhook of its namespace, must not hold up the others.
void PlacementTurns::limit_turn() {
  patience_.set(std::chrono::seconds(5), [this] {
    if (!line_.empty()) note(std::string(line_.front()), false);
  });
}

}  // namespace covey
