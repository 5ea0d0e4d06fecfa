#pragma once

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "base/text.h"
#include "base/time.h"

namespace covey::pool {

inline constexpr int kDefaultPort = 8010;
inline constexpr Duration kDefaultSilence = std::chrono::seconds(10);

// Of one process, which is a head, a worker or both.
struct PoolSettings {
  std::string address;  // The head's: HOST:PORT, or @NAME for a private pool.
  std::string key;
  bool has_head = false;
  Duration silence = kDefaultSilence;  // A worker learns it from the head.
  // As in xparl, a head may be for one kind of worker.
  bool needs_cpus = false;
  bool needs_gpus = false;

  bool has_worker = false;
  bool is_heads_worker = false;  // `covey pool start` made it, rather than `join`.
  int cpus = 0;
  std::optional<int> gpus;  // Absent: all.
  Strings named_gpus;       // If there are any, these in place of CUDA_VISIBLE_DEVICES.
  Strings python;           // Empty: see interpreter_command().
  Strings packages;         // Where else the interpreter may look for `covey`.
  Strings preload;
  std::string advertised_host;
  Duration patience = std::chrono::seconds(5);  // For the head's first answer.

  bool is_private() const { return address.starts_with('@'); }
};

void to_json(Json& json, const PoolSettings& value);
void from_json(const Json& json, PoolSettings& value);

// Where this user's key, logs and running pools are kept.
std::string pools_directory();

// From `file`, $COVEY_POOL_KEY, $COVEY_POOL_KEY_FILE or this user's own file. Throws Error.
enum class IfAbsent : bool { kFail, kMake };
std::string pool_key(std::optional<std::string> file, IfAbsent if_absent);

// $COVEY_PYTHON, $XPARL_PYTHON, the Python that is installed beside Covey, or python3.
Strings interpreter_command();

}  // namespace covey::pool
