#include "agent/masker.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "agent/visible_text.h"
#include "metrics/reading.h"

namespace covey {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kShortestRareForm = 8;
constexpr size_t kLongestTinyForm = 3;
constexpr size_t kExactStart = 16;
constexpr size_t kWidestFold = 256;
// Beyond the longest secret, so that endless colour codes cannot fill the memory.
constexpr size_t kMostHeldBack = size_t{2} << 20U;

struct Span {
  size_t first = 0;
  size_t end = 0;
};

// std::string_view::find stops at each first character, which is several times slower.
size_t find_bytes(std::string_view text, std::string_view part, size_t from) {
  const void* found = from < text.size()
                          ? memmem(text.data() + from, text.size() - from, part.data(), part.size())
                          : nullptr;
  return found == nullptr ? kNowhere
                          : static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

// Where the longest ending of `text` starts that more input could make into `part`.
size_t start_of_unfinished(std::string_view text, std::string_view part) {
  size_t at = text.size() - std::min(text.size(), part.size() - 1);
  while (at < text.size() && !part.starts_with(text.substr(at))) ++at;
  return at;
}

bool is_plain_number(std::string_view text) {
  return std::ranges::any_of(text, is_digit) && text.find_first_not_of("0123456789.-") == kNowhere;
}

// The size of the blank or the piece of a box's frame that `text` starts with, or 0.
size_t padding_size(std::string_view text) {
  if (text.starts_with("\xE2\x94") || text.starts_with("\xE2\x95")) return 3;
  return contains(" \t\r\n", text.substr(0, 1)) ? 1 : 0;
}

// Looks for secrets in one text, which more may follow.
class SecretSearch {
 public:
  SecretSearch(std::string_view text, char before, bool is_last)
      : undecided(text.size()), text_(text), before_(before), is_last_(is_last) {}

  void look_for(std::string_view form) {
    const std::string_view start = form.substr(0, kExactStart);
    const bool may_be_chance = is_commonplace(form);
    if (may_be_chance) await_whole_reading();
    for (size_t at = find_bytes(text_, start, 0); at != kNowhere;
         at = find_bytes(text_, start, at + 1)) {
      if (!may_be_chance || !is_by_chance(form, at)) follow(form, at);
    }
    await_more(start_of_unfinished(text_, start));
  }

  std::vector<Span> spans;
  size_t undecided;  // From here on, what is a secret depends on what follows.

 private:
  void await_more(size_t from) {
    if (!is_last_) undecided = std::min(undecided, from);
  }

  void await_whole_reading() {
    if (first_marker_) return;
    first_marker_ = find_bytes(text_, kReadingMarker, 0);
    const size_t line = text_.find_last_of("\r\n") + 1;
    await_more(std::min(find_bytes(text_, kReadingMarker, line),
                        start_of_unfinished(text_, kReadingMarker)));
  }

  // The start of `form` is at `first`.
  void follow(std::string_view form, size_t first) {
    size_t matched = std::min(form.size(), kExactStart);
    size_t end = first + matched;
    for (size_t at = end; matched < form.size();) {
      const std::string_view rest = text_.substr(std::min(at, text_.size()));
      if (rest.starts_with(form[matched])) {
        ++matched;
        end = ++at;
      } else if (rest.starts_with("...") || rest.starts_with("…")) {
        break;
      } else if (rest.empty() || rest == "." || rest == ".." || rest == "\xE2" ||
                 rest == "\xE2\x80") {
        await_more(first);
        return;
      } else if (padding_size(rest) == 0 || at - end > kWidestFold) {
        return;
      } else {
        at += padding_size(rest);
      }
    }
    spans.push_back({first, end});
  }

  bool is_by_chance(std::string_view form, size_t at) {
    const char before = at > 0 ? text_[at - 1] : before_;
    std::string_view after = text_.substr(at + form.size());
    if (is_plain_number(form)) {
      if (is_digit(before) || before == '.') return true;
      // 1234.0 is still 1234.
      if (after.starts_with('.')) {
        after.remove_prefix(1);
        take_while(after, "0");
      }
      if (after.empty()) await_more(at);
      if (!after.empty() && is_digit(after.front())) return true;
    } else if (form.size() <= kLongestTinyForm) {
      if (after.empty()) await_more(at);
      const auto continues = [](char c) { return is_letter(c) || is_digit(c); };
      if (continues(before) || (!after.empty() && continues(after.front()))) return true;
    }
    return is_needed_by_reading({at, at + form.size()});
  }

  // True within a reading's marker, its step, and the name of a number.
  bool is_needed_by_reading(Span span) const {
    if (first_marker_.value_or(kNowhere) > span.first) return false;
    const size_t line = text_.find_last_of("\r\n", span.first) + 1;
    const size_t marker =
        find_bytes(text_.substr(0, span.first + kReadingMarker.size()), kReadingMarker, line);
    if (marker == kNowhere) return false;
    if (span.end <= marker + kReadingMarker.size()) return true;
    const size_t start = text_.find_last_of(" \t", span.first) + 1;
    const std::string_view word =
        text_.substr(start, text_.find_first_of(" \t\r\n", start) - start);
    const Reading reading = parse_reading(word);
    return reading.step || reading.rank ||
           (!reading.values.empty() && span.end <= start + word.find('='));
  }

  std::string_view text_;
  char before_;
  bool is_last_;
  std::optional<size_t> first_marker_;  // Looked for once it matters.
};

}  // namespace

std::string_view Masker::feed(std::string_view chunk) {
  if (secrets_->empty()) return chunk;
  if (held_.empty()) return release(chunk, false);
  joined_.swap(held_);
  joined_ += chunk;
  return release(joined_, joined_.size() - chunk.size() > kMostHeldBack);
}

std::string_view Masker::finish() {
  joined_.swap(held_);
  return release(joined_, true);
}

// Gives out what is decided of `text`, and holds the rest. Secrets that overlap share one mask.
std::string_view Masker::release(std::string_view text, bool is_last) {
  const VisibleText visible(text, is_last);
  SecretSearch seen(visible.text(), before_, is_last);
  // A secret may also be inside a code, as in the address of a link.
  SecretSearch written(text, before_, is_last);
  for (const std::string& form : *secrets_) {
    seen.look_for(form);
    if (visible.text().size() < text.size() && !is_commonplace(form)) written.look_for(form);
  }
  std::vector<Span>& spans = written.spans;
  for (const Span& span : seen.spans)
    spans.push_back({visible.source_of(span.first), visible.source_of(span.end - 1) + 1});
  const size_t end =
      visible.start_of_code_at(std::min(written.undecided, visible.source_of(seen.undecided)));
  if (const size_t count = visible.count_before(end); count > 0)
    before_ = visible.text()[count - 1];
  held_.assign(text.substr(end));
  if (spans.empty() && hidden_ == 0) return text.substr(0, end);

  result_.clear();
  size_t done = 0;
  // Colours carry on after a mask as they would have after the secret.
  const auto hide_until = [&](size_t until) {
    if (until <= done) return;
    visible.append_colours(done, std::min(until, end), result_);
    done = until;
  };
  hide_until(hidden_);
  std::ranges::sort(spans, {}, &Span::first);
  for (const Span& span : spans) {
    if (span.first >= end) break;
    if (span.first >= done) {
      result_.append(text.substr(done, span.first - done)).append(kMask);
      done = span.first;
    }
    hide_until(span.end);
  }
  if (done < end) result_.append(text.substr(done, end - done));
  hidden_ = done > end ? done - end : 0;
  return result_;
}

Strings forms_of_secrets(const Strings& values) {
  Strings forms;
  for (const std::string& written : values) {
    const std::string_view value = trim(written);
    if (value.empty() || (value.size() <= kLongestTinyForm && is_plain_number(value))) continue;
    forms.emplace_back(value);
    for (const std::string& line : split(value, '\n')) {
      if (trim(line).size() >= kShortestRareForm) forms.emplace_back(trim(line));
    }
  }
  std::ranges::sort(forms);
  forms.erase(std::ranges::unique(forms).begin(), forms.end());
  return forms;
}

bool is_commonplace(std::string_view form) {
  return form.size() <= kLongestTinyForm ||
         (form.size() < kShortestRareForm &&
          (is_plain_number(form) || std::ranges::all_of(form, is_letter)));
}

std::string mask_secrets(std::string_view text, const Strings& forms) {
  Masker masker(forms);
  std::string masked(masker.feed(text));
  return masked.append(masker.finish());
}

}  // namespace covey
