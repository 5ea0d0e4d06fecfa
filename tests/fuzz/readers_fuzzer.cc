#include <cstddef>
#include <cstdint>

#include "base/text.h"
#include "exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // A Jsonnet program could read any file of this machine.
  if (covey::contains(bytes, "import")) return -1;
  covey::testing::exercise_readers("fuzz.yaml", bytes);
  return 0;
}
