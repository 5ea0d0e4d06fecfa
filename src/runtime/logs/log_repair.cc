#include "runtime/logs/log_repair.h"

#include <fcntl.h>
#include <unistd.h>
#include <set>
#include "runtime/logs/log_gaps.h"
#include "runtime/logs/log_index.h"
#include "runtime/results/file_list.h"
#include "system/os/file.h"

namespace covey {

StreamSizes stream_sizes(const JobDir& dir) {
  StreamSizes sizes;
  for (const FileEntry& entry : list_files(dir.logs()).entries) {
    if (!entry.is_directory() && entry.path.starts_with("attempt-"))
      sizes[entry.path] = static_cast<uint64_t>(entry.stamp.size);
  }
  return sizes;
}

void repair_logs(const JobDir& dir) {
  const std::string path = dir.logs() + "/index";
  const Fd index = try_open(path, O_RDWR);
  if (!index) return;
  const int64_t indexed_at = stamp_of(path).modified;
  const uint64_t end = end_of_index(index);
  // Only a file that was written no earlier than the index can be ahead of it.
  std::set<std::string> suspects;
  for (const auto& [name, size] : stream_sizes(dir)) {
    if (stamp_of(dir.logs() + "/" + name).modified >= indexed_at) suspects.insert(name);
  }
  const auto cut = [&](const std::string& file, uint64_t size) {
    const Fd fd = try_open(file, O_WRONLY | O_NOFOLLOW);
    return fd && file_size(fd.get()) > size && ftruncate(fd.get(), static_cast<off_t>(size)) == 0;
  };
  scan_index_back(index, 0, end, [&](std::string_view line) {
    const std::optional<LogPiece> piece = parse_piece(line);
    if (piece && piece->size > 0 && suspects.erase(log_file_of(piece->source)) > 0)
      cut(dir.logs() + "/" + log_file_of(piece->source), piece->offset + piece->size);
    return !suspects.empty();
  });
  // In logs that have been cut, the earlier pieces of such a file may only be out of sight.
  if (!exists(dir.logs() + "/" + kGapsFile)) {
    for (const std::string& name : suspects) cut(dir.logs() + "/" + name, 0);
  }
  cut(path, end);
}

}  // namespace covey
