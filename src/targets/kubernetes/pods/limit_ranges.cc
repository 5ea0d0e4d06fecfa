#include "targets/kubernetes/pods/limit_ranges.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/format.h"
#include "base/json.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

// What all of the rules together allow of one resource.
struct Allowance {
  double least = 0;
  double most = HUGE_VAL;
  double ratio = HUGE_VAL;  // Of the limit to the request.
  double usual_limit = HUGE_VAL;
};

Allowance allowance_of(const Json& rules, const std::string& name) {
  Allowance all;
  for (const Json& rule : rules) {
    if (text_in(rule, {"type"}) == "PersistentVolumeClaim") continue;
    const auto tighten = [&](double& bound, const char* key) {
      bound = std::min(bound, quantity_at(rule, {key, name}).value_or(bound));
    };
    all.least = std::max(all.least, quantity_at(rule, {"min", name}).value_or(0));
    tighten(all.most, "max");
    tighten(all.ratio, "maxLimitRequestRatio");
    tighten(all.usual_limit, "default");
  }
  return all;
}

void fit_resource(Json& resources, const std::string& name, const Allowance& allowed) {
  const std::optional<double> asked = quantity_at(resources, {"requests", name});
  if (!asked) return;
  const std::optional<double> stated = quantity_at(resources, {"limits", name});
  const double wanted = stated ? std::max(*stated, *asked) : allowed.usual_limit;
  const double limit = std::min(std::max(wanted, allowed.least), allowed.most);
  double request = std::min(std::max(*asked, allowed.least), limit);
  const auto write = [&](const char* key, double value) {
    const bool is_cpu = name == "cpu";
    // The small amount absorbs the error of a decimal fraction.
    const double whole = std::ceil(value * (is_cpu ? 1000 : 1) - 1e-6);
    resources[key][name] = format("{}{}", static_cast<int64_t>(whole), is_cpu ? "m" : "");
  };
  if (std::isfinite(limit)) {
    request = std::max(request, limit / allowed.ratio);
    if (limit != stated) write("limits", limit);
  }
  if (request != *asked) write("requests", request);
}

}  // namespace

void fit_to_limit_ranges(Json& resources, const Json& rules) {
  for (const char* name : {"cpu", "memory", "ephemeral-storage"})
    fit_resource(resources, name, allowance_of(rules, name));
}

}  // namespace covey
