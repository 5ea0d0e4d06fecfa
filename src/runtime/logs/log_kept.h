#pragma once

// What a cut spared of the middle of the logs. `logs/kept` stands in for that part of the index:
// its first line is the cut as JSON, and the others are index lines, each with its former position
// in front, or `lost` for a stream that has lost output. The file is replaced whole.

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/job_dir.h"
#include "runtime/logs/log_index.h"
#include "system/os/fd.h"

namespace covey {

inline constexpr const char* kKeptFile = "kept";

struct KeptPiece {
  uint64_t position = 0;
  LogPiece piece;  // It may be a part of the original.
};

struct KeptPieces {
  LogCut cut;
  // In order. One at the cut's start comes before the gap, and all others after it.
  std::vector<KeptPiece> pieces;
  std::vector<Output> shortened;  // A gap remark among them stands for every stream.
};

// Absent if there is no file, or it makes no sense.
std::optional<KeptPieces> read_kept_pieces(const Fd& file);
// A failure leaves no file, since an earlier one would be wrong.
bool write_kept_pieces(const JobDir& dir, const KeptPieces& kept);

}  // namespace covey
