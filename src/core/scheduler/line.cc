#include "core/scheduler/line.h"

namespace covey::scheduling {
namespace {

// Seven bits a byte, so that most kinds are short enough to need no allocation.
void append_number(std::string& bytes, int64_t number) {
  auto bits = static_cast<uint64_t>(number);
  for (; bits >= 0x80; bits >>= 7) bytes += static_cast<char>(bits | 0x80);
  bytes += static_cast<char>(bits);
}

std::string sweep_kind(int64_t group, bool long_runner) {
  std::string kind = long_runner ? "S" : "s";
  append_number(kind, group);
  return kind;
}

std::string kind_of(const Claim& claim) {
  if (claim.group != 0 && claim.parallel > 0) return sweep_kind(claim.group, is_long_runner(claim));
  std::string kind = is_long_runner(claim) ? "J" : "j";
  append_number(kind, claim.time_limit ? claim.time_limit->count() + 1 : 0);
  for (const Part& part : claim.parts) {
    append_number(kind, part.count);
    for (const auto of : kDimensions) append_number(kind, part.each.*of);
  }
  return kind;
}

}  // namespace

Line::Spot Line::add(Entry* entry, const Claim& claim, Turn turn, bool held) {
  auto& [kind, lane] = *lanes_.try_emplace(kind_of(claim)).first;
  lane.kind = &kind;
  // A new job nearly always goes last, and with the hint that takes constant time.
  const auto at = lane.jobs.emplace_hint(lane.jobs.end(), turn, entry);
  if (at == lane.jobs.begin()) list(lane, !held);
  return {&lane, at};
}

void Line::remove(const Spot& spot) {
  Lane& lane = *spot.lane;
  const bool was_first = spot.at == lane.jobs.begin();
  lane.jobs.erase(spot.at);
  if (was_first) list(lane, lane.listed && !lane.jobs.empty());
  if (lane.jobs.empty()) lanes_.erase(lanes_.find(*lane.kind));
}

void Line::hold_sweep(int64_t group, bool held) {
  for (const bool long_runner : {false, true}) {
    const auto found = lanes_.find(sweep_kind(group, long_runner));
    if (found != lanes_.end()) list(found->second, !held);
  }
}

void Line::list(Lane& lane, bool wanted) {
  const auto hint = lane.listed ? fronts_.erase(*lane.listed) : fronts_.end();
  lane.listed.reset();
  if (wanted) lane.listed = fronts_.insert(hint, *lane.jobs.begin());
}

}  // namespace covey::scheduling
