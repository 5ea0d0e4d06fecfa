#pragma once

// The content of a job's code, file by file, as the job was given it. It tells whether the user has
// edited a file since an earlier job that changed the same file.

#include <cstdint>
#include <map>
#include <string>

namespace covey {

using Checksums = std::map<std::string, uint32_t>;

Checksums checksums_of_archive(int archive);
Checksums checksums_of_directory(const std::string& root);

// Empty if there is no such file.
Checksums load_checksums(const std::string& path);
void save_checksums(const std::string& path, const Checksums& checksums);

}  // namespace covey
