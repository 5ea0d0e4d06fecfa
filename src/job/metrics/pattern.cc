#include "job/metrics/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/format.h"

namespace covey {
namespace {

constexpr uint32_t kMostMatchSteps = 100'000;

template <typename Object>
using PcreOwned = std::unique_ptr<Object, void (*)(Object*)>;

PCRE2_SPTR as_subject(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

struct MetricPattern::Compiled {
  PcreOwned<pcre2_code> code{nullptr, pcre2_code_free};
  PcreOwned<pcre2_match_data> match{nullptr, pcre2_match_data_free};
  PcreOwned<pcre2_match_context> limits{pcre2_match_context_create(nullptr),
                                        pcre2_match_context_free};
  std::vector<std::pair<size_t, std::string>> groups;
};

MetricPattern::MetricPattern(const std::string& text) : compiled_(std::make_shared<Compiled>()) {
  int error = 0;
  size_t place = 0;
  compiled_->code.reset(pcre2_compile(as_subject(text), text.size(), 0, &error, &place, nullptr));
  const pcre2_code* code = compiled_->code.get();
  if (code == nullptr) {
    std::array<char, 256> message{};
    pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
    throw Error(format("is not a regular expression: {}, at character {}", message.data(), place));
  }
  compiled_->match.reset(pcre2_match_data_create_from_pattern(code, nullptr));
  pcre2_set_match_limit(compiled_->limits.get(), kMostMatchSteps);

  uint32_t count = 0;
  uint32_t entry_size = 0;
  PCRE2_SPTR entry = nullptr;
  pcre2_pattern_info(code, PCRE2_INFO_NAMECOUNT, &count);
  pcre2_pattern_info(code, PCRE2_INFO_NAMEENTRYSIZE, &entry_size);
  pcre2_pattern_info(code, PCRE2_INFO_NAMETABLE, static_cast<void*>(&entry));
  // An entry is the group's number in two bytes, and then its name.
  for (; count > 0; --count, entry += entry_size) {
    compiled_->groups.emplace_back(size_t{entry[0]} * 256 + entry[1],
                                   reinterpret_cast<const char*>(entry + 2));
  }
  std::ranges::sort(compiled_->groups);
  if (std::ranges::all_of(compiled_->groups, [](const auto& one) { return one.second == "step"; }))
    throw Error("has no group that names a number");
}

void MetricPattern::read(std::string_view line, Reading& reading) {
  pcre2_match_data* match = compiled_->match.get();
  if (pcre2_match(compiled_->code.get(), as_subject(line),
                  std::min(line.size(), kLongestMatchedLine), 0, 0, match,
                  compiled_->limits.get()) <= 0) {
    return;
  }
  const size_t* bounds = pcre2_get_ovector_pointer(match);
  for (const auto& [number, name] : compiled_->groups) {
    const size_t start = bounds[2 * number];
    if (start != PCRE2_UNSET) reading.add(name, line.substr(start, bounds[2 * number + 1] - start));
  }
}

}  // namespace covey
