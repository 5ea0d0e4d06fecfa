#include "targets/slurm/replies.h"

#include <algorithm>
#include <array>

namespace covey {
namespace {

constexpr size_t kMostHosts = 1'000'000;

// At the commas that are outside brackets.
Strings items_of(std::string_view list) {
  Strings items(1);
  int depth = 0;
  for (const char c : list) {
    if (c == '[' || c == '(') ++depth;
    if (c == ']' || c == ')') --depth;
    if (c == ',' && depth == 0) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  std::erase(items, "");
  return items;
}

// `01-03,7`, with the zeros kept.
Strings numbers_in(std::string_view ranges) {
  Strings numbers;
  for (const std::string& range : split(ranges, ',')) {
    const size_t dash = range.find('-');
    const std::string first = range.substr(0, dash);
    const auto from = parse_integer(first);
    const auto to = parse_integer(range.substr(dash + 1));
    if (!from || !to || *to == INT64_MAX) continue;
    for (int64_t number = *from; number <= *to && numbers.size() < kMostHosts; ++number) {
      const std::string digits = std::to_string(number);
      numbers.push_back(std::string(first.size() - std::min(first.size(), digits.size()), '0') +
                        digits);
    }
  }
  return numbers;
}

int leading_number(std::string_view text) {
  return static_cast<int>(parse_integer(take_while(text, "0123456789").substr(0, 9)).value_or(0));
}

// The word after ` KEY=`.
std::string value_of(const std::string& line, const std::string& key) {
  const size_t at = (" " + line).find(" " + key + "=");
  if (at == std::string::npos) return "";
  const size_t start = at + key.size() + 1;
  return line.substr(start, line.find(' ', start) - start);
}

// `gpu:4`, `gpu:a100:2(S:0-1)` or `gpu(IDX:0-3)`, among other resources.
int count_gpus(std::string_view gres, std::string_view type) {
  int total = 0;
  for (const std::string& item : items_of(gres)) {
    const Strings parts = split(item.substr(0, item.find('(')), ':');
    if (parts.empty() || parts[0] != "gpu") continue;
    if (!type.empty() && (parts.size() < 2 || parts[1] != type)) continue;
    if (parse_integer(parts.back())) {
      total += leading_number(parts.back());
    } else if (const size_t at = item.find("(IDX:"); at != std::string::npos) {
      total += static_cast<int>(numbers_in(item.substr(at + 5, item.size() - at - 6)).size());
    }
  }
  return total;
}

void read_leader_line(const std::string& line, Allocation& allocation) {
  if (line.starts_with("JobState=")) {
    allocation.state = value_of(line, "JobState");
    // Slurm shows these flags in place of a running job's state, the first while it sends a
    // warning.
    if (allocation.state == "SIGNALING" || allocation.state == "RESIZING")
      allocation.state = "RUNNING";
    if (allocation.state == "STOPPED") allocation.state = "SUSPENDED";
    allocation.reason = value_of(line, "Reason");
  }
  if (line.starts_with("Requeue="))
    allocation.restarts = leading_number(value_of(line, "Restarts"));
  if (line.starts_with("RunTime=")) {
    const auto used = parse_slurm_time(value_of(line, "RunTime"));
    const auto limit = parse_slurm_time(value_of(line, "TimeLimit"));
    if (used && limit) allocation.time_left = *limit - *used;
  }
}

}  // namespace

Strings expand_hostlist(std::string_view list) {
  Strings hosts;
  for (const std::string& item : items_of(list)) {
    Strings stems{""};
    size_t done = 0;
    for (size_t open = item.find('['); open != std::string::npos; open = item.find('[', done)) {
      const size_t close = std::min(item.find(']', open), item.size() - 1);
      const Strings numbers = numbers_in(item.substr(open + 1, close - open - 1));
      Strings longer;
      for (const std::string& stem : stems) {
        for (size_t i = 0; i < numbers.size() && longer.size() < kMostHosts; ++i)
          longer.push_back(stem + item.substr(done, open - done) + numbers[i]);
      }
      stems = std::move(longer);
      done = close + 1;
    }
    for (const std::string& stem : stems) hosts.push_back(stem + item.substr(done));
  }
  return hosts;
}

std::optional<Duration> parse_slurm_time(std::string_view text) {
  const size_t dash = text.find('-');
  const Strings parts = split(text.substr(dash + 1), ':');
  if (parts.size() < 2 || parts.size() > 3) return std::nullopt;
  int64_t seconds = 0;
  for (const std::string& part : parts) {
    if (!parse_integer(part)) return std::nullopt;
    seconds = seconds * 60 + leading_number(part);
  }
  const int days = dash == std::string_view::npos ? 0 : std::min(leading_number(text), 36'500);
  return std::chrono::days(days) + std::chrono::seconds(seconds);
}

Allocation parse_allocation(std::string_view text) {
  Allocation allocation;
  size_t component = 0;
  for (const std::string& raw : split(text, '\n')) {
    const std::string line(trim(raw));
    if (raw.starts_with("JobId=")) {
      ++allocation.components;
      component = static_cast<size_t>(
          leading_number(value_of(line.substr(0, line.find(" JobName=")), "HetJobOffset")));
    }
    if (component == 0) read_leader_line(line, allocation);
    if (const std::string at = value_of(line, "PreemptTime"); line.starts_with("Preempt"))
      allocation.is_preempted = allocation.is_preempted || (!at.empty() && at != "None");
    if (!line.starts_with("Nodes=") || !contains(line, " CPU_IDs=")) continue;
    const auto cpus = static_cast<int>(numbers_in(value_of(line, "CPU_IDs")).size());
    const int gpus = count_gpus(value_of(line, "GRES") + value_of(line, "GRES_IDX"), "");
    for (std::string& name : expand_hostlist(value_of(line, "Nodes")))
      allocation.nodes.push_back({std::move(name), component, cpus, gpus});
  }
  return allocation;
}

std::vector<int> expand_counts(std::string_view list) {
  std::vector<int> counts;
  for (const std::string& item : items_of(list)) {
    const size_t mark = item.find("(x");
    const int times = mark == std::string::npos ? 1 : leading_number(item.substr(mark + 2));
    counts.resize(std::min(counts.size() + static_cast<size_t>(times), kMostHosts),
                  leading_number(item));
  }
  return counts;
}

int NodeOffer::gpus(std::string_view type) const { return count_gpus(gres, type); }

bool NodeOffer::has_failed() const { return state.starts_with("down") || state.ends_with('*'); }

bool NodeOffer::takes_jobs() const {
  return !has_failed() &&
         std::ranges::none_of(std::array{"dr", "fail", "futr", "inval", "maint"},
                              [&](auto start) { return state.starts_with(start); });
}

std::vector<NodeOffer> parse_offers(std::string_view text) {
  std::vector<NodeOffer> offers;
  for (const std::string& line : split(text, '\n')) {
    const Strings cells = split(trim(line), '|');
    if (cells.size() < 7) continue;
    // Sockets, the cores of each, and the threads of each core.
    const Strings shape = split(cells.size() > 7 ? cells[7] : "", ':');
    const int64_t cores =
        shape.size() == 3 ? int64_t{leading_number(shape[0])} * leading_number(shape[1]) : 0;
    offers.push_back({cells[0], replace_all(cells[1], "*", ""), cells[1].ends_with('*'),
                      leading_number(cells[2]), leading_number(cells[3]),
                      parse_slurm_time(cells[4]), cells[5], cells[6],
                      static_cast<int>(std::min<int64_t>(cores, leading_number(cells[2]))),
                      cells.size() < 9 || cells[8] == "up"});
  }
  return offers;
}

std::map<std::string, int> parse_cpus_per_gpu(std::string_view text) {
  constexpr std::string_view kKey = "DefCpuPerGPU=";
  std::map<std::string, int> counts;
  for (const std::string& line : split(text, '\n')) {
    if (const size_t at = line.find(kKey); at != std::string::npos)
      counts[value_of(line, "PartitionName")] = leading_number(line.substr(at + kKey.size()));
  }
  return counts;
}

std::vector<QueueEntry> parse_queue(std::string_view text) {
  std::vector<QueueEntry> entries;
  for (const std::string& line : split(text, '\n')) {
    const Strings cells = split(trim(line), '|');
    if (cells.size() >= 4 && parse_integer(cells[0]))
      entries.push_back({cells[0], cells[1], cells[2], cells[3]});
  }
  return entries;
}

bool is_passing_trouble(std::string_view complaint) {
  const std::string text = lower(complaint);
  return std::ranges::any_of(
      std::array{"unable to contact", "timed out", "did not end within", "connection refused",
                 "connection reset", "connection failure", "zero bytes", "temporarily",
                 "standby mode", "unexpected message", "not connected"},
      [&](const char* sign) { return contains(text, sign); });
}

}  // namespace covey
