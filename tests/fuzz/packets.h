#pragma once

#include <cstddef>
#include <string_view>

namespace covey::testing {

// Reads bytes as a pool's packets, at once and in pieces, and returns how many whole messages there
// were. Nonsense is no failure, but it throws if the readings differ or a part is out of bounds.
size_t exercise_packets(std::string_view bytes);

}  // namespace covey::testing
