#include "pool/blob_cache.h"

#include <algorithm>

namespace covey::pool {

void BlobCache::fetch(const std::string& id, Waiter waiter) {
  if (const auto kept = kept_.find(id); kept != kept_.end()) {
    waiter(kept->second);
    return;
  }
  Wanted& wanted = wanted_[id];
  wanted.waiters.push_back(std::move(waiter));
  if (wanted.request == 0) ask_head_(wanted.request = next_request_++, id);
}

void BlobCache::take_answer(const Message& answer) {
  const auto found = std::ranges::find_if(
      wanted_, [&](const auto& entry) { return entry.second.request == answer.id; });
  if (found == wanted_.end()) return;
  const auto wanted = wanted_.extract(found);
  if (answer.kind == Kind::kReply) kept_[wanted.key()] = answer;
  for (const Waiter& waiter : wanted.mapped().waiters) waiter(answer);
}

void BlobCache::start_over() {
  kept_.clear();
  for (const auto& [id, wanted] : wanted_) ask_head_(wanted.request, id);
}

}  // namespace covey::pool
