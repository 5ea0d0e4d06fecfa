#pragma once

#include <chrono>
#include <cstddef>
#include <semaphore>

#include "system/http/message.h"

namespace covey {

// Jsonnet, large specs and sweeps can take seconds and a gigabyte to read, so they take turns.
class HeavyTurn {
 public:
  HeavyTurn() = default;
  HeavyTurn(const HeavyTurn&) = delete;
  HeavyTurn& operator=(const HeavyTurn&) = delete;
  ~HeavyTurn() {
    if (is_held_) turns().release();
  }

  // Waits, unless it is held already. Throws HttpError if that takes too long.
  void take() {
    is_held_ = is_held_ || turns().try_acquire_for(std::chrono::seconds(30));
    if (!is_held_) throw HttpError(429, "the server is busy reading other large specs; try again");
  }

  // Takes it once this many bytes add up to a lot.
  void take_for(size_t bytes) {
    constexpr size_t kLightBytes = size_t{64} << 10U;
    bytes_ += bytes;
    if (bytes_ > kLightBytes) take();
  }

 private:
  static std::counting_semaphore<>& turns() {
    static std::counting_semaphore<> semaphore(2);
    return semaphore;
  }

  size_t bytes_ = 0;
  bool is_held_ = false;
};

}  // namespace covey
