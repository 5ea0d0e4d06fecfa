#include "job/spec/resources.h"

#include <array>
#include <cmath>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/field.h"

namespace covey {
namespace {

struct Suffix {
  std::string_view text;
  int64_t scale;
};
constexpr std::array<Suffix, 12> kSuffixes{{{"Ei", 1LL << 60},
                                            {"Pi", 1LL << 50},
                                            {"Ti", 1LL << 40},
                                            {"Gi", 1LL << 30},
                                            {"Mi", 1LL << 20},
                                            {"E", 1'000'000'000'000'000'000},
                                            {"P", 1'000'000'000'000'000},
                                            {"T", 1'000'000'000'000},
                                            {"G", 1'000'000'000},
                                            {"M", 1'000'000},
                                            {"Ki", 1LL << 10},
                                            {"k", 1'000}}};

// Small enough that a sum over the most replicas still fits 63 bits.
constexpr double kLargestAmount = 8e13;
constexpr int kMostGpus = 1024;

void read_resource(const std::string& name, const Field& value, Resources& resources) {
  if (name == "gpu" || name == "nvidia.com/gpu" || name == "alpha.kubernetes.io/nvidia-gpu") {
    resources.gpus = value.integer(0, kMostGpus).value_or(0);
    return;
  }
  const bool extended =
      contains(name, "/") || name.starts_with("hugepages-") || name == "ephemeral-storage";
  if (!extended && name != "cpu" && name != "memory") {
    value.diagnostics().error(value.key_place(), "unknown resource " + quote(name),
                              suggest(name, Strings{"cpu", "memory", "gpu", "ephemeral-storage"}));
    return;
  }
  const auto text = value.text();
  if (!text) return;
  const auto amount = parse_quantity(*text);
  if (!amount) {
    value.expected("a quantity",
                   name == "cpu" ? "write it like 4, 0.5 or 500m" : "write it like 512Mi or 64Gi");
  } else if (extended) {
    resources.extended[name] = trim(*text);
  } else if (*amount * (name == "cpu" ? 1000 : 1) > kLargestAmount) {
    value.error(format("{} is more than any machine has", quote(*text)));
  } else if (name == "cpu") {
    resources.cpu_millis = std::llround(std::ceil(*amount * 1000 - 1e-6));
  } else {
    // 8.3 times 1e9 comes out a hair above the whole number.
    resources.memory_bytes = std::llround(std::ceil(*amount * (1 - 1e-15)));
    if (resources.memory_bytes > 0 && resources.memory_bytes < (1 << 20)) {
      value.warning(format("{} is {}", quote(*text), counted(resources.memory_bytes, "byte")),
                    "megabytes are Mi or M, gigabytes Gi or G");
    }
  }
}

// Whole devices, and not shares of their memory, such as `volcano.sh/gpu-memory`.
bool counts_gpus(std::string_view name) {
  return name.ends_with("/gpu") || name.starts_with("nvidia.com/mig-") ||
         name == "gpu.intel.com/i915" || name == "gpu.intel.com/xe" || name == "habana.ai/gaudi" ||
         name.starts_with("huawei.com/Ascend");
}

Resources with_other_gpus(Resources resources) {
  for (const auto& [name, amount] : resources.extended) {
    const int64_t count = parse_integer(amount).value_or(0);
    if (resources.gpus > 0 || !counts_gpus(name) || count < 1 || count > kMostGpus) continue;
    resources.gpus = static_cast<int>(count);
    resources.gpu_kind = name;
  }
  resources.extended.erase(resources.gpu_kind);
  return resources;
}

}  // namespace

std::optional<double> parse_quantity(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  if (const auto plain = parse_decimal(text)) return *plain >= 0 ? plain : std::nullopt;
  const auto number = parse_decimal(take_while(text, "0123456789."));
  if (!number) return std::nullopt;
  text = trim(text);
  if (text == "m") return *number / 1000;
  if (text.size() > 1 && (text.ends_with('B') || text.ends_with('b'))) text.remove_suffix(1);
  for (const Suffix& suffix : kSuffixes) {
    if (equal_ignoring_case(text, suffix.text)) return *number * static_cast<double>(suffix.scale);
  }
  return std::nullopt;
}

std::string format_cpu(int64_t millis) {
  return millis % 1000 == 0 ? std::to_string(millis / 1000) : format("{}m", millis);
}

std::string format_memory(int64_t bytes) {
  for (const Suffix& suffix : kSuffixes) {
    if (bytes > 0 && bytes % suffix.scale == 0) {
      return format("{}{}", bytes / suffix.scale, suffix.text);
    }
  }
  return std::to_string(bytes);
}

Resources read_resources(const Field& field) {
  Resources resources;
  if (!field.is_scalar()) {
    for (const Field& entry : field.entries()) read_resource(entry.key(), entry, resources);
    return with_other_gpus(resources);
  }
  for (const std::string& item : split(field.node().text, ',')) {
    if (trim(item).empty()) continue;
    const size_t equals = item.find('=');
    if (equals == std::string::npos) {
      field.error("expected NAME=AMOUNT, found " + quote(trim(item)),
                  "write it like \"cpu=4,memory=16Gi,gpu=1\"");
      continue;
    }
    const Node amount = Node::plain(item.substr(equals + 1), field.node().location);
    read_resource(lower(trim(item.substr(0, equals))),
                  Field(amount, field.place().field, field.diagnostics()), resources);
  }
  return with_other_gpus(resources);
}

Resources read_container_resources(const Field& field) {
  Resources resources;
  Fields fields(field, Severity::kWarning);
  fields.accept({"claims"});
  fields.redirect({"cpu", "memory", "nvidia.com/gpu"}, "this goes under `limits` or `requests`");
  for (const char* side : {"limits", "requests"}) {
    for (const Field& entry : fields[side].entries()) read_resource(entry.key(), entry, resources);
  }
  return with_other_gpus(resources);
}

Json resources_to_json(const Resources& resources) {
  Json json = Json::object();
  if (resources.cpu_millis % 1000 != 0) {
    json["cpu"] = format_cpu(resources.cpu_millis);
  } else if (resources.cpu_millis > 0) {
    json["cpu"] = resources.cpu_millis / 1000;
  }
  if (resources.memory_bytes > 0) json["memory"] = format_memory(resources.memory_bytes);
  if (resources.gpus > 0)
    json[resources.gpu_kind.empty() ? "gpu" : resources.gpu_kind] = resources.gpus;
  for (const auto& [name, amount] : resources.extended) append(json, name, amount);
  return json;
}

}  // namespace covey
