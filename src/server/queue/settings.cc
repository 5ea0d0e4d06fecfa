#include "server/queue/settings.h"

#include <algorithm>

#include "base/json.h"
#include "job/spec/resources.h"
#include "server/queue/queue.h"
#include "server/queue/request_fields.h"
#include "system/os/system.h"
#include "targets/host/gpus.h"

namespace covey {

COVEY_JSON_MEMBERS(ServerOptions, capacity, policy, retention, snapshot_limit)

ServerSettings settings_from(const ServerOptions& options) {
  constexpr double kLargestSnapshot = 1e12;
  ServerSettings settings;
  settings.gpus = take_stock_of_gpus().entries();
  settings.capacity = {int64_t{usable_cpus()} * 1000, usable_memory(), std::ssize(settings.gpus)};
  Diagnostics diagnostics;
  Node text;
  const auto flag = [&](const char* name, const std::optional<std::string>& value) {
    text = value ? Node::string(*value) : Node();
    return Field(text, name, diagnostics);
  };
  const Field capacity = flag("--capacity", options.capacity);
  settings.capacity = read_amount(capacity, settings.capacity);
  if (settings.capacity.cpu_millis == 0) capacity.error("needs some CPU");
  settings.policy = flag("--policy", options.policy).choice<Policy>().value_or(Policy::kFair);
  if (options.retention != "forever")
    settings.retention = flag("--retention", options.retention).duration();
  if (const Field limit = flag("--snapshot-limit", options.snapshot_limit)) {
    const double bytes = parse_quantity(limit.node().text).value_or(0);
    if (bytes < 1 || bytes > kLargestSnapshot)
      limit.expected("a size", "write it like 500Mi or 2Gi");
    settings.snapshot_limit = static_cast<int64_t>(std::min(bytes, kLargestSnapshot));
  }
  if (diagnostics.has_errors()) throw Error(InvalidInput(diagnostics).what());

  // Those beyond what was found are known by their numbers.
  for (int index = 0; std::ssize(settings.gpus) < settings.capacity.gpus; ++index) {
    if (std::ranges::count(settings.gpus, std::to_string(index)) == 0)
      settings.gpus.push_back(std::to_string(index));
  }
  settings.gpus.resize(static_cast<size_t>(settings.capacity.gpus));
  return settings;
}

}  // namespace covey
