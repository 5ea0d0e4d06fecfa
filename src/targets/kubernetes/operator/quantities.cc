#include "targets/kubernetes/operator/quantities.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "job/spec/resources.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

// Far beyond any cluster, and two of them still add up within 63 bits.
constexpr double kLargestQuantity = 1e18;

int64_t bounded(double amount) { return std::llround(std::clamp(amount, 0.0, kLargestQuantity)); }

std::string quantity_text(const std::string& name, int64_t amount) {
  if (name.ends_with("cpu")) return format_cpu(amount);
  return name.ends_with("memory") ? format_memory(amount) : std::to_string(amount);
}

// The sum over the containers that run together, or more if an init container needs that.
Quantities taken_by(const Json& pod, bool only_limits) {
  const auto of_container = [&](const Json& container) {
    Quantities own;
    if (!only_limits) own = read_quantities(value_at(container, {"resources", "requests"}));
    own.merge(read_quantities(value_at(container, {"resources", "limits"})));
    return own;
  };
  Quantities sum;
  Quantities peak;
  for (const Json& container : value_at(pod, {"spec", "initContainers"})) {
    Quantities meanwhile = sum;
    add_quantities(meanwhile, of_container(container));
    add_quantities(peak, excess_of(meanwhile, peak));
    if (container.contains("restartPolicy")) sum = std::move(meanwhile);
  }
  for (const Json& container : value_at(pod, {"spec", "containers"}))
    add_quantities(sum, of_container(container));
  add_quantities(sum, excess_of(peak, sum));
  return sum;
}

}  // namespace

Quantities read_quantities(const Json& list) {
  Quantities amounts;
  if (!list.is_object()) return amounts;
  for (const auto& [name, value] : list.items()) {
    const auto amount = quantity_at(value, {});
    if (amount) amounts[name] = bounded(*amount * (name == "cpu" ? 1000 : 1));
  }
  return amounts;
}

Json quantities_to_json(const Quantities& amounts) {
  Json list = Json::object();
  for (const auto& [name, amount] : amounts) list[name] = quantity_text(name, amount);
  return list;
}

std::string describe_quantities(const Quantities& amounts) {
  Strings words;
  for (const auto& [name, amount] : amounts)
    words.push_back(format("{} {}", name, quantity_text(name, amount)));
  return join(words, ", ");
}

Quantities requests_of(const Json& pod) {
  Quantities requests = taken_by(pod, false);
  requests["pods"] = 1;
  return requests;
}

Quantities limits_of(const Json& pod) { return taken_by(pod, true); }

void add_quantities(Quantities& sum, const Quantities& each, int64_t count) {
  constexpr auto kMost = static_cast<int64_t>(kLargestQuantity);
  for (const auto& [name, amount] : each) {
    if (amount == 0 || count == 0) continue;
    sum[name] = std::min(sum[name] + (amount > kMost / count ? kMost : amount * count), kMost);
  }
}

Quantities excess_of(const Quantities& amounts, const Quantities& room) {
  Quantities excess;
  for (const auto& [name, amount] : amounts) {
    const auto found = room.find(name);
    const int64_t over = amount - (found == room.end() ? 0 : found->second);
    if (over > 0) excess[name] = over;
  }
  return excess;
}

}  // namespace covey
