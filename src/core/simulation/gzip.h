#pragma once

#include <string>

namespace covey {

// Returns `bytes` as they are unless they start like gzip. Throws Error if they are damaged, and
// stops once it has more than `limit` bytes.
std::string gunzip_if_compressed(const std::string& name, std::string bytes, size_t limit);

}  // namespace covey
