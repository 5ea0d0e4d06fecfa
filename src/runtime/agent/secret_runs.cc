#include "runtime/agent/secret_runs.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace covey {
namespace {

constexpr size_t kShortestToken = 16;
constexpr size_t kShortestRareNumber = 8;
constexpr int kLeastRandomBytes = 5;
// Every run has kSampleSize bytes that start at a multiple of the stride, so only those are read.
constexpr size_t kSampleSize = sizeof(uint32_t);
constexpr size_t kSampleStride = SecretRuns::kSize - kSampleSize + 1;

bool is_capital_letter(char c) { return c >= 'A' && c <= 'Z'; }

// Of letters and digits: `5432`, `postgres`, `oauth2`, `BEGIN` or `AccountName`.
bool reads_as_words(std::string_view piece) {
  if (std::ranges::all_of(piece, is_digit)) return piece.size() <= kShortestRareNumber;
  for (int digits = 0; digits < 2 && is_digit(piece.back()); ++digits) piece.remove_suffix(1);
  if (!std::ranges::all_of(piece, is_letter)) return false;
  if (std::ranges::all_of(piece, is_capital_letter)) return piece.size() < kShortestToken;
  while (!piece.empty()) {
    const auto size = static_cast<size_t>(
        std::find_if(piece.begin() + 1, piece.end(), is_capital_letter) - piece.begin());
    if (size >= kShortestToken || (size < 3 && size < piece.size())) return false;
    piece.remove_prefix(size);
  }
  return true;
}

std::string_view start_of_run(std::string_view run) { return run.substr(0, SecretRuns::kSize); }

}  // namespace

SecretRuns::SecretRuns(Strings forms) : forms_(std::move(forms)) {
  for (std::string_view form : forms_) {
    if (form.size() < kShortestToken) continue;
    while (!form.empty()) {
      const size_t size = std::min(form.find_first_of(" \t\r\n"), form.size());
      add(form.substr(0, size));
      form.remove_prefix(std::min(size + 1, form.size()));
    }
  }
  std::ranges::stable_sort(runs_, {}, start_of_run);
}

std::shared_ptr<const SecretRuns> SecretRuns::of(const Strings& forms) {
  thread_local std::shared_ptr<const SecretRuns> last;
  if (!last || last->forms_ != forms) last = std::make_shared<const SecretRuns>(forms);
  return last;
}

size_t SecretRuns::slot_of(const char* bytes) {
  uint32_t sample = 0;
  std::memcpy(&sample, bytes, kSampleSize);
  return (sample * 2654435761U) >> (32U - kFilterBits);
}

void SecretRuns::add(std::string_view word) {
  std::string is_random(word.size(), 0);
  for (size_t first = 0, end = 0; first < word.size(); first = ++end) {
    while (end < word.size() && (is_letter(word[end]) || is_digit(word[end]))) ++end;
    if (!reads_as_words(word.substr(first, end - first)))
      is_random.replace(first, end - first, end - first, 1);
  }
  const size_t random_end = is_random.rfind(1) + 1;
  for (size_t at = 0; at + kSize <= word.size(); ++at) {
    if (std::ranges::count(std::string_view(is_random).substr(at, kSize), 1) < kLeastRandomBytes ||
        is_common_number(word.substr(at, kSize))) {
      continue;
    }
    runs_.push_back(word.substr(at, std::max(kSize, random_end - at)));
    for (size_t i = 0; i < kSampleStride; ++i) filter_.set(slot_of(word.data() + at + i));
  }
}

std::string_view SecretRuns::first_starting_with(std::string_view bytes) const {
  const auto run = std::ranges::lower_bound(runs_, bytes, {}, start_of_run);
  return run != runs_.end() && run->starts_with(bytes) ? *run : std::string_view();
}

SecretRuns::Run SecretRuns::find(std::string_view text, size_t from) const {
  if (runs_.empty()) return {};
  for (size_t at = from; at + kSize <= text.size(); at += kSampleStride) {
    if (!filter_[slot_of(text.data() + at + kSampleStride - 1)]) continue;
    for (size_t first = at; first < at + kSampleStride && first + kSize <= text.size(); ++first) {
      const std::string_view secret = first_starting_with(text.substr(first, kSize));
      if (!secret.empty()) return {first, secret};
    }
  }
  return {};
}

size_t SecretRuns::start_of_unfinished(std::string_view text) const {
  size_t at = text.size() - std::min(text.size(), kSize - 1);
  while (at < text.size() && first_starting_with(text.substr(at)).empty()) ++at;
  return at;
}

bool is_plain_number(std::string_view text) {
  return std::ranges::any_of(text, is_digit) &&
         text.find_first_not_of("0123456789.-") == std::string_view::npos;
}

bool is_common_number(std::string_view text) {
  if (text.size() >= kShortestToken || !is_plain_number(text)) return false;
  std::set<char> digits(text.begin(), text.end());
  digits.erase('.');
  return text.size() < kShortestRareNumber || digits.size() <= 2;
}

}  // namespace covey
