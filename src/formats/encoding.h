#pragma once

#include <memory>
#include <string>

#include "spec/diagnostics.h"

namespace covey {

// Bytes in any of the encodings below as UTF-8 with `\n`. What is not valid stays invalid.
std::string normalise_text(std::string_view bytes);

// Turns a file's bytes (UTF-8, UTF-16 or UTF-32, with or without a byte order mark, any line
// ending) into UTF-8 with `\n`. Null, with an error, if it is too large or not text.
std::shared_ptr<const Source> decode_source(std::string name, std::string_view bytes,
                                            Diagnostics& diagnostics);

Location location_at(const std::shared_ptr<const Source>& source, size_t offset);

}  // namespace covey
