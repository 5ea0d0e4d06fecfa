#include "targets/kubernetes/operator/saved_state.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "job/spec/limits.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

constexpr size_t kFailuresSaved = 3;
constexpr size_t kLongestDetail = 500;

using Numbers = std::vector<int64_t>;
// The indices that share some numbers. In JSON, like {"2 0 1": "0-17,19"}.
using IndexGroups = std::map<Numbers, std::vector<int>>;

Json write_groups(IndexGroups groups) {
  Json json = Json::object();
  for (auto& [numbers, indices] : groups) {
    std::ranges::sort(indices);
    Strings words;
    for (const int64_t number : numbers) words.push_back(std::to_string(number));
    Strings ranges;
    for (size_t first = 0, last = 0; first < indices.size(); first = ++last) {
      while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
      ranges.push_back(first == last ? std::to_string(indices[first])
                                     : format("{}-{}", indices[first], indices[last]));
    }
    append(json, join(words, " "), join(ranges, ","));
  }
  return json;
}

int64_t within(int64_t value, int64_t end) {
  if (value < 0 || value >= end) throw Error("out of range");
  return value;
}

template <typename Enum>
Enum enum_at(int64_t value) {
  return static_cast<Enum>(within(value, std::ssize(names_of(Enum{}))));
}

int count_at(int64_t value) { return static_cast<int>(within(value, kUnlimited / 2)); }

Instant instant_at(int64_t value) { return Instant(Duration(within(value, int64_t{1} << 60U))); }

class StateDecoder {
 public:
  SavedState read(const Json& json) {
    SavedState saved{json.at("state").get<State>()};
    saved.actions = {count_at(number_in(json, {"actions", "restarts"}, saved.state.retries_used)),
                     text_in(json, {"actions", "ending"}), text_in(json, {"actions", "command"})};
    saved.state.roles.clear();
    saved.state.timers.clear();
    for (const Json& role : json.at("roles")) {
      saved.roles.push_back(text_in(role, {"name"}));
      saved.state.roles.push_back(read_role(role, saved.state));
    }
    read_groups(json.at("timers"), [&](const Numbers& n, int index) {
      saved.state.timers.push_back(
          {instant_at(n.at(0)),
           enum_at<Alarm>(n.at(1)),
           {static_cast<size_t>(count_at(n.at(2))), index, count_at(n.at(3))},
           static_cast<size_t>(count_at(n.at(4)))});
    });
    return saved;
  }

 private:
  RoleState read_role(const Json& json, const State& state) {
    RoleState role{.released = json.at("released").get<bool>(),
                   .rule_uses = json.at("ruleUses").get<std::vector<int>>()};
    read_groups(json.at("replicas"), [&](const Numbers& n, int index) {
      const auto position = static_cast<size_t>(index);
      if (position >= role.replicas.size()) {
        spend(position + 1 - role.replicas.size());
        role.replicas.resize(position + 1);
      }
      role.replicas[position] = {
          .stage = enum_at<Stage>(n.at(0)),
          .outcome = enum_at<Outcome>(n.at(1)),
          .attempt = count_at(n.at(2)),
          .started = n.at(3) != 0 ? state.gang_started : std::nullopt,
          .restart_at = n.at(4) != 0 ? std::optional(instant_at(n.at(4))) : std::nullopt,
          .awaits_rule = n.at(5) != 0,
          .quick_restarts = count_at(n.at(6))};
    });
    return role;
  }

  void read_groups(const Json& json, const std::function<void(const Numbers&, int)>& take) {
    for (const auto& [key, ranges] : json.items()) {
      Numbers numbers;
      for (const std::string& word : split(key, ' '))
        numbers.push_back(parse_integer(word).value());
      for (const std::string& range : split(ranges.get<std::string>(), ',')) {
        const Strings ends = split(range, '-');
        const int64_t first = within(parse_integer(ends.at(0)).value(), kMaxProcesses);
        const int64_t last = within(parse_integer(ends.back()).value(), kMaxProcesses);
        for (int64_t index = first; index <= last; ++index) {
          spend(1);
          take(numbers, static_cast<int>(index));
        }
      }
    }
  }

  void spend(size_t entries) {
    spent_ += static_cast<int64_t>(entries);
    within(spent_, 4 * kMaxProcesses);
  }

  int64_t spent_ = 0;
};

Json write_role_state(const std::string& name, const RoleState& role) {
  IndexGroups groups;
  for (int index = 0; const ReplicaState& replica : role.replicas) {
    groups[{static_cast<int64_t>(replica.stage), static_cast<int64_t>(replica.outcome),
            replica.attempt, replica.started ? 1 : 0,
            replica.restart_at.value_or(Instant()).time_since_epoch().count(),
            replica.awaits_rule ? 1 : 0, replica.quick_restarts}]
        .push_back(index++);
  }
  return {{"name", name},
          {"released", role.released},
          {"ruleUses", role.rule_uses},
          {"replicas", write_groups(std::move(groups))}};
}

// A timer that is about a replica, with its role's new position. Absent if there is none any more.
std::optional<Timer> refit_timer(Timer timer, const Strings& old_roles, const Charter& charter) {
  if (timer.alarm != Alarm::kRule && timer.alarm != Alarm::kRestartReplica) return timer;
  if (timer.run.role >= old_roles.size()) return std::nullopt;
  const auto role = std::ranges::find(charter.roles, old_roles[timer.run.role], &RoleCharter::name);
  if (role == charter.roles.end() || timer.run.index >= role->replicas) return std::nullopt;
  if (timer.alarm == Alarm::kRule && timer.rule >= role->rules.size() + charter.rules.size())
    return std::nullopt;
  timer.run.role = static_cast<size_t>(role - charter.roles.begin());
  return timer;
}

}  // namespace

std::string encode_claim(const std::string& uid) { return dump({{"uid", uid}}); }

std::string encode_state(const std::string& uid, const SavedState& saved) {
  State rest = saved.state;
  Json roles = Json::array();
  for (size_t role = 0; role < rest.roles.size(); ++role)
    roles.push_back(write_role_state(saved.roles.at(role), rest.roles[role]));
  IndexGroups timers;
  for (const Timer& timer : rest.timers) {
    if (timer.alarm == Alarm::kKill) continue;  // The kubelet's business.
    timers[{timer.due.time_since_epoch().count(), static_cast<int64_t>(timer.alarm),
            static_cast<int64_t>(timer.run.role), timer.run.attempt,
            static_cast<int64_t>(timer.rule)}]
        .push_back(timer.run.index);
  }
  rest.roles.clear();
  rest.timers.clear();
  rest.attempts.clear();
  if (rest.failures.size() > kFailuresSaved)
    rest.failures.erase(rest.failures.begin(), rest.failures.end() - kFailuresSaved);
  for (Failure& failure : rest.failures)
    failure.detail.resize(first_characters(failure.detail, kLongestDetail).size());
  Json state = Json::object();
  for (const Json fields = rest; const auto& [key, value] : fields.items()) {
    if (!value.empty() && value != 0 && value != false && value != Json(""))
      append(state, key, value);
  }
  Json all{{"uid", uid},
           {"state", std::move(state)},
           {"roles", std::move(roles)},
           {"timers", write_groups(std::move(timers))}};
  if (const auto& [restarts, ending, command] = saved.actions;
      restarts > 0 || !ending.empty() || !command.empty()) {
    all["actions"] = {{"restarts", restarts}, {"ending", ending}, {"command", command}};
  }
  return dump(all);
}

bool is_claim_on(const std::string& text, const std::string& uid) {
  return text.starts_with(format(R"({{"uid":"{}")", uid));
}

std::optional<SavedState> decode_state(const std::string& text) {
  const auto refuse_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    within(depth, kMaxNesting);
    return true;
  };
  try {
    return StateDecoder().read(Json::parse(text, refuse_depth));
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

State refit(const SavedState& saved, const Charter& charter) {
  State state = saved.state;
  state.roles.clear();
  state.rule_uses.resize(charter.rules.size());
  const bool is_active = !is_parked(state.phase) && !state.verdict && !state.pause &&
                         state.phase != Phase::kRestarting;
  for (const RoleCharter& wanted : charter.roles) {
    const auto old = std::ranges::find(saved.roles, wanted.name);
    RoleState& role = state.roles.emplace_back();
    if (old != saved.roles.end())
      role = saved.state.roles.at(static_cast<size_t>(old - saved.roles.begin()));
    role.rule_uses.resize(wanted.rules.size());
    // With an attempt of their own, so that pods from before a shrink are not taken for them.
    ReplicaState added;
    if (is_active && role.released && std::ssize(role.replicas) < wanted.replicas) {
      state.attempt = saved.state.attempt + 1;
      added = {.stage = Stage::kStarting, .attempt = state.attempt};
    }
    role.replicas.resize(static_cast<size_t>(wanted.replicas), added);
  }
  state.timers.clear();
  for (const Timer& timer : saved.state.timers) {
    if (timer.alarm == Alarm::kTimeout || timer.alarm == Alarm::kKill) continue;
    if (const auto kept = refit_timer(timer, saved.roles, charter)) state.timers.push_back(*kept);
  }
  if (charter.timeout && state.started && !is_parked(state.phase) && !is_final(state.phase))
    state.timers.push_back(
        {*state.started + state.time_parked + *charter.timeout, Alarm::kTimeout});
  std::ranges::make_heap(state.timers, std::greater{}, &Timer::due);
  return state;
}

State revived(State state) {
  state.phase = Phase::kQueued;
  state.pause = SuspendRequested{"it is resumed", true, Cause::kSuspended};
  state.verdict.reset();
  state.ended.reset();
  state.failures.clear();
  state.timers.clear();
  for (RoleState& role : state.roles) role.replicas.assign(role.replicas.size(), {});
  return state;
}

}  // namespace covey
