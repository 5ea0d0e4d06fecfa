#pragma once

// Each stream of each process is a plain file, byte for byte as written. `logs/index` says in which
// order the pieces came, one line each:
//
//   microseconds attempt role replica process rank stream offset size
//
// with `-` for no process or no rank. Size 0 ends a stream.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "protocol/agent_messages.h"

namespace covey {

struct LogPiece {
  Instant at;
  Output source;
  uint64_t offset = 0;
  size_t size = 0;
};

// Covey's own remarks are the stream of a process that no role can have.
Output remarks_of(int attempt);
bool is_remark(const Output& source);

// Relative to the logs directory: `attempt-1/worker-0.1.stdout`.
std::string log_file_of(const Output& source);

std::string format_piece(const LogPiece& piece);
std::optional<LogPiece> parse_piece(std::string_view line);

}  // namespace covey
