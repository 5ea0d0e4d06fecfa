#include <cstdint>

#include "packets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  covey::testing::exercise_packets({reinterpret_cast<const char*>(data), size});
  return 0;
}
