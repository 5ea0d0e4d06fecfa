#include "runtime/logs/log_kept.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/format.h"
#include "base/json.h"
#include "system/os/file.h"

namespace covey {

std::optional<KeptPieces> read_kept_pieces(const Fd& file) {
  constexpr uint64_t kLargestFile = uint64_t{64} << 20U;
  std::optional<KeptPieces> kept;
  if (!file) return kept;
  scan_index(file, 0, kLargestFile, [&](std::string_view line) {
    if (!kept) {
      try {
        kept = KeptPieces{Json::parse(line).get<LogCut>()};
      } catch (const Json::exception&) {
        return false;
      }
      return true;
    }
    const size_t space = line.find(' ');
    const std::optional<LogPiece> piece = parse_piece(line.substr(space + 1));
    if (!piece) return true;
    if (const auto position = parse_integer(line.substr(0, space))) {
      kept->pieces.push_back({static_cast<uint64_t>(*position), *piece});
    } else {
      kept->shortened.push_back(piece->source);
    }
    return true;
  });
  return kept;
}

bool write_kept_pieces(const JobDir& dir, const KeptPieces& kept) {
  std::string text = dump(kept.cut) + "\n";
  for (const Output& source : kept.shortened) text += "lost " + format_piece({.source = source});
  for (const auto& [position, piece] : kept.pieces)
    text += format("{} {}", position, format_piece(piece));
  const std::string path = dir.logs() + "/" + kKeptFile;
  const std::string draft = path + ".tmp";
  const Fd file = try_open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK);
  if (file && write_all(file.get(), text) && fdatasync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return true;
  }
  unlink(draft.c_str());
  unlink(path.c_str());
  return false;
}

}  // namespace covey
