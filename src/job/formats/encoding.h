#pragma once

#include <memory>
#include <string>

#include "job/spec/diagnostics.h"

namespace covey {

// Turns a file's bytes (UTF-8, UTF-16 or UTF-32, with or without a byte order mark, any line
// ending) into UTF-8 with `\n`. Null, with an error, if it is too large or not text.
std::shared_ptr<const Source> decode_source(std::string name, std::string_view bytes,
                                            Diagnostics& diagnostics);

Location location_at(const std::shared_ptr<const Source>& source, size_t offset);

}  // namespace covey
