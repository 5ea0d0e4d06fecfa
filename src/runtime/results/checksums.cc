#include "runtime/results/checksums.h"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>

#include "base/format.h"
#include "runtime/results/file_list.h"
#include "system/archives/archive.h"
#include "system/os/file.h"

namespace covey {
namespace {

void add_to_checksum(uint32_t& sum, std::string_view bytes) {
  sum = static_cast<uint32_t>(
      crc32_z(sum, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()));
}

}  // namespace

Checksums checksums_of_archive(int archive) {
  Checksums checksums;
  read_archived_files(archive, [&](const std::string& path, std::string_view bytes) {
    add_to_checksum(checksums[path], bytes);
  });
  return checksums;
}

Checksums checksums_of_directory(const std::string& root) {
  constexpr size_t kSummedAtOnce = size_t{256} << 10U;
  Checksums checksums;
  std::string block;
  for (const FileEntry& entry : list_files(root, Scope::kWorkdir).entries) {
    if (entry.kind != FileEntry::Kind::kFile) continue;
    const Fd file = open_file(root + "/" + entry.path, O_RDONLY);
    const auto size = static_cast<uint64_t>(entry.stamp.size);
    uint32_t& sum = checksums[entry.path];
    for (uint64_t at = 0; at < size; at += kSummedAtOnce) {
      read_at(file.get(), at, std::min(size - at, kSummedAtOnce), block);
      add_to_checksum(sum, block);
    }
  }
  return checksums;
}

// For each file: the sum in hexadecimal, a space, the path and a NUL.
Checksums load_checksums(const std::string& path) {
  Checksums checksums;
  for (const std::string& line : split(try_read_file(path).value_or(""), '\0')) {
    const size_t space = line.find(' ');
    if (const auto sum = parse_integer(line.substr(0, space), 16))
      checksums.emplace(line.substr(space + 1), static_cast<uint32_t>(*sum));
  }
  return checksums;
}

void save_checksums(const std::string& path, const Checksums& checksums) {
  std::string text;
  for (const auto& [name, sum] : checksums) text += format("{:x} {}", sum, name) + '\0';
  write_file(path, text);
}

}  // namespace covey
