#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace covey {

class Field;

// What one replica asks for. Zero is "not stated".
struct Resources {
  int64_t cpu_millis = 0;
  int64_t memory_bytes = 0;
  int gpus = 0;
  std::string gpu_kind;  // Kubernetes' name for them, unless that is NVIDIA's.
  std::map<std::string, std::string> extended;  // Other Kubernetes resources, as written.

  std::string gpu_resource() const { return gpu_kind.empty() ? "nvidia.com/gpu" : gpu_kind; }
  bool operator==(const Resources&) const = default;
};

// A Kubernetes quantity: `2`, `500m`, `64Gi`, `1.5G`, `1e3`. `64GB` and `64GiB` work too.
std::optional<double> parse_quantity(std::string_view text);

std::string format_cpu(int64_t millis);
std::string format_memory(int64_t bytes);

// From a map, or from text like "cpu=16,memory=64Gi,nvidia.com/gpu=8".
Resources read_resources(const Field& field);

// From a container's `requests` and `limits`. A request counts where there are both.
Resources read_container_resources(const Field& field);

Json resources_to_json(const Resources& resources);

}  // namespace covey
