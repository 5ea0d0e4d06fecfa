#include "pool/holdings.h"

namespace covey::pool {

void Holdings::hold(const std::string& thing, const std::string& token, const Hold& hold) {
  References& references = things_[thing];
  if (references.dropped_early.erase(token) == 0) references.holds[token] = hold;
}

bool Holdings::drop(const std::string& thing, const std::string& token) {
  References& references = things_[thing];
  if (references.holds.erase(token) == 1) return references.holds.empty();
  references.dropped_early.insert(token);
  return false;
}

Strings Holdings::drop_all_of(const std::string& client_or_actor) {
  Strings unheld;
  for (auto& [thing, references] : things_) {
    const size_t dropped = std::erase_if(references.holds, [&](const auto& entry) {
      return entry.second.client == client_or_actor || entry.second.bound_for == client_or_actor;
    });
    if (dropped > 0 && references.holds.empty()) unheld.push_back(thing);
  }
  return unheld;
}

bool Holdings::is_held(const std::string& thing) const {
  const auto found = things_.find(thing);
  return found != things_.end() && !found->second.holds.empty();
}

Strings Holdings::things() const {
  Strings names;
  for (const auto& [thing, references] : things_) names.push_back(thing);
  return names;
}

}  // namespace covey::pool
