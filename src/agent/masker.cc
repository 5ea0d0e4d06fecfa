#include "agent/masker.h"

#include <algorithm>
#include <vector>

namespace covey {

std::string_view Masker::feed(std::string_view chunk) {
  if (secrets_->empty()) return chunk;
  held_ += chunk;
  return release(undecided_from());
}

std::string_view Masker::finish() { return release(held_.size()); }

// Where the longest ending starts that more input could make into a secret.
size_t Masker::undecided_from() const {
  const std::string_view text = held_;
  size_t earliest = text.size();
  for (const std::string& secret : *secrets_) {
    size_t at = text.size() - std::min(text.size(), secret.size() - 1);
    for (at = text.find(secret.front(), at); at < earliest;
         at = text.find(secret.front(), at + 1)) {
      if (secret.starts_with(text.substr(at))) earliest = at;
    }
  }
  return earliest;
}

// Gives out held_ up to `end`. Secrets that overlap share one mask.
std::string_view Masker::release(size_t end) {
  std::vector<std::pair<size_t, size_t>> spans;
  for (const std::string& secret : *secrets_) {
    for (size_t at = held_.find(secret); at < end; at = held_.find(secret, at + 1)) {
      spans.emplace_back(at, at + secret.size());
    }
  }
  std::ranges::sort(spans);
  result_.clear();
  size_t done = hidden_;
  for (const auto& [first, last] : spans) {
    if (first >= done) result_.append(held_, done, first - done).append(kMask);
    done = std::max(done, last);
  }
  if (done < end) result_.append(held_, done, end - done);
  hidden_ = done > end ? done - end : 0;
  held_.erase(0, end);
  return result_;
}

Strings forms_of_secret(std::string_view value) {
  constexpr size_t kShortestLine = 8;
  value = trim(value);
  if (value.empty()) return {};
  Strings forms{std::string(value)};
  for (const std::string& line : split(value, '\n')) {
    const std::string_view text = trim(line);
    if (text.size() >= kShortestLine && text != value) forms.emplace_back(text);
  }
  return forms;
}

}  // namespace covey
