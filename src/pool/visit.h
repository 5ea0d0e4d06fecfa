#pragma once

// Asking a head one thing, without joining its pool. These throw Error.

#include <string>

#include "base/json_fwd.h"

namespace covey::pool {

struct PoolAccess {
  std::string address;
  std::string key;
};

Json pool_status(const PoolAccess& pool);

// `actor` is an id, or the name of one that lives. `lines` of 0 is all.
std::string actor_log(const PoolAccess& pool, const std::string& actor, int lines);

// Returns when the head has gone, which it does after its workers.
void stop_pool(const PoolAccess& pool);

}  // namespace covey::pool
