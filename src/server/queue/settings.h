#pragma once

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "core/scheduler/scheduler.h"

namespace covey {

// As they were typed. They are stored, so that a server which starts by itself has them too.
struct ServerOptions {
  std::optional<std::string> capacity;
  std::optional<std::string> policy;
  std::optional<std::string> retention;
  std::optional<std::string> snapshot_limit;
};

struct ServerSettings {
  Amount capacity;
  Strings gpus;  // As entries for CUDA_VISIBLE_DEVICES.
  Policy policy = Policy::kFair;
  std::optional<Duration> retention;  // Absent: jobs are kept for good.
  int64_t snapshot_limit = int64_t{256} << 20;
};

// Detects what the options leave open. Throws Error.
ServerSettings settings_from(const ServerOptions& options);

void to_json(Json& json, const ServerOptions& value);
void from_json(const Json& json, ServerOptions& value);

}  // namespace covey
