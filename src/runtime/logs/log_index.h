#pragma once

// Each stream of each process is a plain file, byte for byte as written. `logs/index` says in which
// order the pieces came, one line each:
//
//   microseconds attempt role replica process rank stream offset size
//
// with `-` for no process or no rank. Size 0 ends a stream. Output that was never stored is
//
//   gap microseconds microseconds attempt attempt bytes
//
// Either ends in `late` if followers were sent that output while the disk refused it. Large logs
// may have a hole in the middle of each file; see runtime/logs/log_cut.h.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/logs/log_gaps.h"
#include "runtime/protocol/agent_messages.h"

namespace covey {

struct LogPiece {
  Instant at;
  Output source;
  uint64_t offset = 0;
  size_t size = 0;
  std::optional<LogGap> gap;  // In place of any output.
  bool is_late = false;
};

inline constexpr std::string_view kLineOrHoleEnds{"\n\0", 2};

// Covey's own remarks are the stream of a process that no role can have.
Output remarks_of(int attempt);
bool is_remark(const Output& source);
// Readers are told of a gap in a remark of its own kind.
Output gap_remarks_of(int attempt);
bool is_gap_remark(const Output& source);
// Neither a remark nor a side stream.
bool is_process_output(const Output& source);

// Relative to the logs directory: `attempt-1/worker-0.1.stdout`.
std::string log_file_of(const Output& source);

std::string format_piece(const LogPiece& piece);
std::optional<LogPiece> parse_piece(std::string_view line);

// The position after the last whole line, or after a hole that ends the index.
uint64_t end_of_index(const Fd& index);

// These visit whole lines of an index, from `start` up to `end` or from `end` back to `start`,
// until `visit` returns false. They return the position where they stopped.
using IndexVisitor = std::function<bool(std::string_view line)>;
uint64_t scan_index(const Fd& index, uint64_t start, uint64_t end, const IndexVisitor& visit);
uint64_t scan_index_back(const Fd& index, uint64_t start, uint64_t end, const IndexVisitor& visit);

}  // namespace covey
