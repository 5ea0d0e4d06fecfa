#include "runtime/logs/log_cap.h"

#include "base/text.h"
#include "system/os/file.h"

namespace covey {
namespace {

constexpr const char* kLogCapFile = "/log-cap";

}  // namespace

void cap_logs(const JobDir& dir, uint64_t bytes) {
  write_file(dir.path + kLogCapFile, std::to_string(bytes));
}

uint64_t log_cap_of(const JobDir& dir) {
  const auto bytes = parse_integer(try_read_file(dir.path + kLogCapFile).value_or(""));
  return bytes ? static_cast<uint64_t>(*bytes) : UINT64_MAX;
}

}  // namespace covey
