#pragma once

// What `covey cp` asks for.

#include <cstdint>
#include <string>
#include "base/enum_names.h"

namespace covey {

enum class FileArea : uint8_t { kOutput, kWorkdir };
constexpr auto names_of(FileArea) { return enum_names("output", "workdir"); }

struct FileRequest {
  FileArea area = FileArea::kOutput;
  std::string path;  // Within the area. Empty for all of it.
};

}  // namespace covey
