#include "core/diagnosis/stacks.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"

namespace covey {
namespace {

using Condition = StackSample::Condition;
using Crowd = std::vector<const StackSample*>;

constexpr size_t kFramesKept = 40;
constexpr size_t kFramesOfOthers = 6;
constexpr size_t kGroupsKept = 20;

bool is_of_library(std::string_view file) {
  return contains(file, "-packages/") || contains(file, "/lib/python") ||
         file.starts_with("<frozen");
}

// "time.sleep" for `x = time.sleep(1)`.
std::string callee_in(std::string_view code) {
  const size_t end = code.find('(');
  if (end == std::string_view::npos) return {};
  size_t start = end;
  while (start > 0 && (is_word_character(code[start - 1]) || code[start - 1] == '.')) --start;
  return std::string(code.substr(start, end - start));
}

std::string place_of(const StackSample& sample) {
  if (const std::optional<Failure>& failure = sample.failure) {
    return failure->detail.empty() ? format("exiting with code {}", failure->exit_code)
                                   : "exiting after " + failure->detail;
  }
  if (sample.condition == Condition::kStopped) return "stopped by a signal";
  if (sample.condition == Condition::kInKernel) return "waiting for a disk or a device";
  if (sample.condition == Condition::kLeaving) return "past the end of its script";
  if (sample.frames.empty()) return "with no Python stack to show";
  const std::string callee = callee_in(sample.code);
  const std::string& frame = sample.frames.front();
  return "in " + (callee.empty() ? frame.substr(frame.rfind(' ') + 1) : callee);
}

bool waits_for_peers(const StackSample& sample) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"reduce", "gather", "scatter", "barrier", "broadcast", "bcast", "backward", "recv",
       "collective", "psum", "block_until_ready", "/distributed/", "/distribute/", "/jax/",
       "in quick_execute"});
  const size_t inner = std::min(sample.frames.size(), kFramesOfOthers);
  const std::string text = lower(sample.code + join(std::span(sample.frames).first(inner), ""));
  return std::ranges::any_of(kWords, [&](std::string_view word) { return contains(text, word); });
}

// Servers and the like wait all their lives, so where there are ranks only those are compared.
std::vector<Crowd> crowds_of(const std::vector<StackSample>& samples, bool only_ranks) {
  const auto has_rank = [](const StackSample& one) { return one.who.rank || one.inner_rank; };
  only_ranks = only_ranks && std::ranges::any_of(samples, has_rank);
  std::map<std::pair<Condition, Strings>, Crowd> by_place;
  for (const StackSample& one : samples) {
    if (!only_ranks || has_rank(one)) by_place[{one.condition, one.frames}].push_back(&one);
  }
  std::vector<Crowd> crowds;
  for (auto& [place, crowd] : by_place) {
    std::ranges::sort(crowd, {}, [](const StackSample* one) {
      return std::tie(one->inner_rank, one->who.rank, one->who.role, one->who.replica);
    });
    crowds.push_back(std::move(crowd));
  }
  std::ranges::stable_sort(crowds, std::greater{}, &Crowd::size);
  return crowds;
}

// The first of the odd crowd, or null if none stands out.
const StackSample* odd_one_of(const std::vector<StackSample>& samples) {
  const std::vector<Crowd> crowds = crowds_of(samples, true);
  const auto the_only = [&](const auto& test) -> const StackSample* {
    const bool is_one = std::ranges::count_if(crowds, test) == 1;
    return is_one ? std::ranges::find_if(crowds, test)->front() : nullptr;
  };
  if (crowds.size() < 2) return nullptr;
  const size_t least = crowds.back().size();
  const auto is_troubled = [](const Crowd& crowd) {
    return crowd.front()->condition >= Condition::kStopped;
  };
  const auto is_smallest = [&](const Crowd& crowd) { return crowd.size() == least; };
  const auto is_awaited = [](const Crowd& crowd) { return !waits_for_peers(*crowd.front()); };
  if (const StackSample* troubled = the_only(is_troubled)) return troubled;
  if (const StackSample* awaited = the_only(is_awaited)) return awaited;
  if (const StackSample* smallest = the_only(is_smallest)) return smallest;
  return the_only([&](const Crowd& crowd) { return is_smallest(crowd) && is_awaited(crowd); });
}

}  // namespace

void read_stack(std::string_view dump, std::string_view hidden,
                const std::function<std::string(const std::string& file, int line)>& read_line,
                StackSample& sample) {
  constexpr std::string_view kStart = "  File \"";
  constexpr std::string_view kMiddle = "\", line ";
  bool has_begun = false;
  bool has_code = false;
  bool is_in_script = false;
  for (const std::string& line : split(dump, '\n')) {
    // It may have answered twice.
    if (line.starts_with("Stack") && std::exchange(has_begun, true)) break;
    if (line == "  ...") is_in_script = true;
    const size_t middle = line.rfind(kMiddle);
    if (!line.starts_with(kStart) || middle == std::string::npos) continue;
    const std::string file = line.substr(kStart.size(), middle - kStart.size());
    const std::string rest = line.substr(middle + kMiddle.size());
    is_in_script = rest.ends_with(" in <module>") || rest.ends_with(" in _run_module_as_main");
    if (file.starts_with(hidden)) continue;
    if (sample.frames.size() < kFramesKept) sample.frames.push_back(printable(file + ":" + rest));
    if (is_of_library(file) || std::exchange(has_code, true)) continue;
    const auto number = static_cast<int>(parse_integer(rest.substr(0, rest.find(' '))).value_or(0));
    sample.code = first_characters(printable(trim(read_line(file, number))), 200);
  }
  if (has_begun && !is_in_script) sample.condition = Condition::kLeaving;
}

std::vector<StackGroup> group_stacks(const std::vector<StackSample>& samples) {
  const StackSample* odd = odd_one_of(samples);
  std::vector<StackGroup> groups;
  for (const Crowd& crowd : crowds_of(samples, false)) {
    const StackSample& first = *crowd.front();
    StackGroup group{
        static_cast<int>(crowd.size()),    {}, place_of(first), first.frames, first.code,
        std::ranges::count(crowd, odd) > 0};
    for (const StackSample* one : std::span(crowd).first(std::min(crowd.size(), kPeersNamed))) {
      group.who.push_back(short_name_of(one->who, one->inner_rank));
    }
    groups.insert(group.is_odd ? groups.begin() : groups.end(), std::move(group));
  }
  groups.resize(std::min(groups.size(), kGroupsKept));
  return groups;
}

Strings format_stacks(const std::vector<StackGroup>& groups) {
  Strings lines;
  for (const StackGroup& group : groups) {
    lines.push_back(format("{}: {}{}", list_of(group.who, group.count), group.where,
                           group.is_odd ? "  <- the odd one out" : ""));
    if (!group.code.empty()) lines.push_back("    > " + group.code);
    const bool is_whole = group.is_odd || !groups.front().is_odd;
    const size_t shown = is_whole ? kFramesKept : kFramesOfOthers;
    for (size_t index = 0; index < std::min(group.frames.size(), shown + 1); ++index) {
      lines.push_back("    " + (index < shown ? group.frames[index] : "..."));
    }
  }
  return lines;
}

Failure blame_stall(const std::vector<StackSample>& samples, Instant since, Duration limit,
                    std::optional<Failure> deserter) {
  const Failure* raised = nullptr;
  for (const StackSample& one : samples) {
    if (one.failure && (raised == nullptr || takes_blame_from(*one.failure, *raised))) {
      raised = &*one.failure;
    }
  }
  if (raised != nullptr && raised->guilt == Guilt::kCulprit) return *raised;

  const std::vector<StackGroup> groups = group_stacks(samples);
  if (deserter && std::ranges::all_of(samples, waits_for_peers)) {
    deserter->at = since;
    deserter->lines = format_stacks(groups);
    return *deserter;
  }
  const StackSample* odd = odd_one_of(samples);
  const StackSample& blamed = odd != nullptr ? *odd : *crowds_of(samples, true).front().front();
  Failure failure{.cause = Cause::kStalled,
                  .who = blamed.who,
                  .host = blamed.host,
                  .at = since,
                  .detail = format("nothing happened for {}, and it was {}", format_duration(limit),
                                   place_of(blamed)),
                  .lines = format_stacks(groups),
                  .inner_rank = blamed.inner_rank,
                  .is_unclear = odd != nullptr ? groups.front().count > 1 : samples.size() > 1};
  if (odd != nullptr && odd->condition == Condition::kLeaving) {
    failure.cause = Cause::kExit;
    failure.detail = kLeftEarly;
  }
  for (const StackGroup& group : groups) {
    if (odd != nullptr && !group.is_odd)
      failure.peers.push_back({group.where, group.count, group.who});
  }
  return failure;
}

COVEY_JSON_ENUM(StackSample::Condition)
COVEY_JSON_MEMBERS(StackSample, who, inner_rank, host, condition, frames, code, failure)

}  // namespace covey
