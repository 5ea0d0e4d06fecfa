#include "runtime/agent/masker.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/json.h"
#include "runtime/agent/secret_runs.h"
#include "runtime/agent/visible_text.h"

namespace covey {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kShortestRareForm = 8;
constexpr size_t kLongestTinyForm = 3;
constexpr size_t kExactStart = 16;
// Most text ends with a byte or two that could start a run, and a progress bar must not lose them.
constexpr size_t kLongestShownStart = 2;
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

// Whether a metric may have it by chance, like `1000`, `training` or `val_loss`.
bool is_ordinary(std::string_view form) {
  return is_commonplace(form) || is_common_number(form) ||
         (form.size() < kExactStart && is_letter(form.front()) &&
          form.find_first_not_of("abcdefghijklmnopqrstuvwxyz_-/.", 1) == kNowhere);
}

// As it stands in a string of Python's or of JSON.
Strings escapes_of(std::string_view text) {
  std::string escaped = replace_all(text, "\\", "\\\\");
  escaped = replace_all(replace_all(replace_all(escaped, "\n", "\\n"), "\r", "\\r"), "\t", "\\t");
  std::string as_bytes;
  for (const char c : escaped) {
    const auto byte = static_cast<unsigned char>(c);
    as_bytes += byte < 0x80 ? std::string(1, c) : format("\\x{:02x}", byte);
  }
  Strings forms{replace_all(escaped, "'", "\\'"), replace_all(as_bytes, "'", "\\'"), escaped,
                as_bytes};
  for (const bool only_ascii : {false, true}) {
    const std::string json =
        Json(std::string(text)).dump(-1, ' ', only_ascii, Json::error_handler_t::replace);
    forms.push_back(json.substr(1, json.size() - 2));
  }
  return forms;
}

// Twice too, as in a dictionary that holds the body of a request.
void add_spellings(std::string_view text, Strings& forms) {
  std::set<std::string> found{std::string(text)};
  for (int level = 0; level < 2; ++level) {
    for (const std::string& form : std::set(found)) {
      for (std::string& escaped : escapes_of(form)) found.insert(std::move(escaped));
    }
  }
  forms.insert(forms.end(), found.begin(), found.end());
}

// The size of the blank or the piece of a box's frame that `text` starts with, or 0.
size_t padding_size(std::string_view text) {
  if (text.starts_with("\xE2\x94") || text.starts_with("\xE2\x95")) return 3;
  return contains(" \t\r\n", text.substr(0, 1)) ? 1 : 0;
}

// Looks for secrets in one text, which more may follow.
class SecretSearch {
 public:
  // Without `metrics`, no part of the text counts as one.
  SecretSearch(std::string_view text, char before, bool is_last, MetricLines* metrics)
      : undecided(text.size()),
        unfinished_run(text.size()),
        text_(text),
        before_(before),
        is_last_(is_last),
        metrics_(metrics) {}

  void look_for(std::string_view form) {
    const std::string_view start = form.substr(0, kExactStart);
    const bool may_be_chance = is_ordinary(form);
    for (size_t at = find_bytes(text_, start, 0); at != kNowhere;
         at = find_bytes(text_, start, at + 1)) {
      if (may_be_chance && is_by_chance(form, at)) continue;
      const Extent extent = follow(form, at, start.size());
      if (extent.is_all) spans.push_back({at, extent.end});
    }
    await_more(start_of_unfinished(text_, start));
  }

  void look_for(const SecretRuns& runs) {
    for (SecretRuns::Run run = runs.find(text_, 0); run.first != kNowhere;) {
      const size_t end = follow(run.secret, run.first, SecretRuns::kSize).end;
      spans.push_back({run.first, end});
      run = runs.find(text_, end - SecretRuns::kSize + 1);
    }
    if (!is_last_) unfinished_run = runs.start_of_unfinished(text_);
    if (text_.size() - unfinished_run > kLongestShownStart) await_more(unfinished_run);
  }

  std::vector<Span> spans;
  size_t undecided;  // From here on, what is a secret depends on what follows.
  size_t unfinished_run;

 private:
  struct Extent {
    size_t end = 0;
    bool is_all = false;  // Of the secret, or of what an ellipsis has left of it.
  };

  void await_more(size_t from) {
    if (!is_last_) undecided = std::min(undecided, from);
  }

  // How far `secret` goes on, over folds, given that `matched` bytes of it are at `first`.
  Extent follow(std::string_view secret, size_t first, size_t matched) {
    size_t end = first + matched;
    size_t last_fold = kNowhere;
    for (size_t at = end; matched < secret.size();) {
      const std::string_view rest = text_.substr(std::min(at, text_.size()));
      if (rest.starts_with(secret[matched])) {
        if (at > end) last_fold = end;
        ++matched;
        end = ++at;
      } else if (rest.starts_with("...") || rest.starts_with("…")) {
        break;
      } else if (rest.empty() || rest == "." || rest == ".." || rest == "\xE2" ||
                 rest == "\xE2\x80") {
        await_more(first);
        return {end};
      } else if (padding_size(rest) == 0 || at - end > kWidestFold) {
        // The word after the fold only began like the rest of the secret.
        return {at == end && is_word_character(rest.front()) ? std::min(last_fold, end) : end};
      } else {
        at += padding_size(rest);
      }
    }
    return {end, true};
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
    if (metrics_ == nullptr) return false;
    const std::optional<bool> is_needed = metrics_->needs(text_, is_last_, at, form.size());
    if (!is_needed) await_more(at);
    return is_needed.value_or(true);
  }

  std::string_view text_;
  char before_;
  bool is_last_;
  MetricLines* metrics_;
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
  SecretSearch seen(visible.text(), before_, is_last, &metrics_);
  // A secret may also be inside a code, as in the address of a link.
  SecretSearch written(text, before_, is_last, nullptr);
  for (const std::string& form : *secrets_) {
    seen.look_for(form);
    if (visible.text().size() < text.size() && !is_commonplace(form)) written.look_for(form);
  }
  if (!runs_) runs_ = SecretRuns::of(*secrets_);
  seen.look_for(*runs_);
  std::vector<Span>& spans = written.spans;
  std::erase_if(spans, [&](const Span& span) {
    return visible.count_before(span.end) - visible.count_before(span.first) ==
           span.end - span.first;
  });
  for (const Span& span : seen.spans)
    spans.push_back({visible.source_of(span.first), visible.source_of(span.end - 1) + 1});

  const size_t decided =
      visible.start_of_code_at(std::min(written.undecided, visible.source_of(seen.undecided)));
  const size_t kept = std::min(decided, visible.source_of(seen.unfinished_run));
  const size_t end = std::max(decided, shown_);
  const std::string_view passed = visible.text().substr(0, visible.count_before(kept));
  if (!passed.empty()) before_ = passed.back();
  metrics_.pass(passed);
  held_.assign(text.substr(kept));
  size_t done = std::exchange(shown_, end - kept);
  if (spans.empty() && hidden_ == 0) return text.substr(done, end - done);

  result_.clear();
  // Colours carry on after a mask as they would have after the secret.
  const auto hide_until = [&](size_t until) {
    hidden_ = std::max(hidden_, until);
    if (until <= done) return;
    visible.append_colours(done, std::min(until, end), result_);
    done = until;
  };
  hide_until(hidden_);
  std::ranges::sort(spans, {}, &Span::first);
  for (const Span& span : spans) {
    if (span.first >= decided) break;
    if (span.end <= done) continue;
    if (span.first >= hidden_) {
      const size_t first = std::max(span.first, done);
      result_.append(text.substr(done, first - done)).append(kMask);
      done = first;
    }
    hide_until(span.end);
  }
  if (done < end) result_.append(text.substr(done, end - done));
  hidden_ -= std::min(hidden_, kept);
  return result_;
}

Strings forms_of_secrets(const Strings& values) {
  Strings forms;
  for (const std::string& written : values) {
    const std::string_view value = trim(written);
    if (value.empty() || (value.size() <= kLongestTinyForm && is_plain_number(value))) continue;
    add_spellings(value, forms);
    for (const std::string& line : split(value, '\n')) {
      if (trim(line).size() >= kShortestRareForm) add_spellings(trim(line), forms);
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
