#include "runtime/logs/log_index.h"

#include <algorithm>

#include "base/format.h"
#include "system/os/file.h"

namespace covey {
namespace {

constexpr std::string_view kRemarks = "@covey";
constexpr int64_t kLargestPiece = int64_t{16} << 20;
constexpr std::string_view kGapProcess = "gap";
constexpr size_t kScannedBlock = 8192;

}  // namespace

Output remarks_of(int attempt) { return {{attempt, std::string(kRemarks)}, Stream::kStderr}; }

bool is_remark(const Output& source) { return source.id.role == kRemarks; }

Output gap_remarks_of(int attempt) {
  return {{attempt, std::string(kRemarks), 0, std::string(kGapProcess)}, Stream::kStderr};
}

bool is_gap_remark(const Output& source) {
  return is_remark(source) && source.id.process == kGapProcess;
}

bool is_process_output(const Output& source) {
  return !is_remark(source) && !is_side_stream(source);
}

std::string log_file_of(const Output& source) {
  const ProcessId& id = source.id;
  if (is_remark(source)) return format("attempt-{}/covey.log", id.attempt);
  if (is_side_stream(source))
    return format("attempt-{}/{}-{}.{}", id.attempt, id.role, id.replica, id.process.substr(1));
  return format("attempt-{}/{}-{}.{}.{}", id.attempt, id.role, id.replica, id.process,
                name_of(source.stream));
}

std::string format_piece(const LogPiece& piece) {
  const char* mark = piece.is_late ? " late" : "";
  if (const std::optional<LogGap>& gap = piece.gap) {
    return format("gap {} {} {} {} {}{}\n", gap->from.time_since_epoch().count(),
                  gap->until.time_since_epoch().count(), gap->first_attempt, gap->last_attempt,
                  gap->bytes, mark);
  }
  const ProcessId& id = piece.source.id;
  return format("{} {} {} {} {} {} {} {} {}{}\n", piece.at.time_since_epoch().count(), id.attempt,
                id.role, id.replica, id.process.empty() ? "-" : id.process,
                id.rank ? std::to_string(*id.rank) : "-", name_of(piece.source.stream),
                piece.offset, piece.size, mark);
}

std::optional<LogPiece> parse_piece(std::string_view line) {
  Strings fields = split(line, ' ');
  const bool is_late = !fields.empty() && fields.back() == "late";
  if (is_late) fields.pop_back();
  const auto number = [&](size_t i) { return parse_integer(fields[i]).value_or(-1); };
  if (fields.size() == 6 && fields[0] == "gap" && number(5) >= 0) {
    const LogGap gap{static_cast<uint64_t>(number(5)), Instant(Duration(number(1))),
                     Instant(Duration(number(2))), static_cast<int>(number(3)),
                     static_cast<int>(number(4))};
    return LogPiece{gap.from, gap_remarks_of(gap.last_attempt), 0, 0, gap, is_late};
  }
  if (fields.size() != 9) return std::nullopt;
  const auto stream = enum_named<Stream>(fields[6]);
  if (!stream || number(7) < 0 || number(8) < 0 || number(8) > kLargestPiece) return std::nullopt;
  ProcessId id{static_cast<int>(number(1)), fields[2], static_cast<int>(number(3)),
               fields[4] == "-" ? "" : fields[4]};
  if (number(5) >= 0) id.rank = static_cast<int>(number(5));
  return LogPiece{Instant(Duration(number(0))),
                  {std::move(id), *stream},
                  static_cast<uint64_t>(number(7)),
                  static_cast<size_t>(number(8)),
                  std::nullopt,
                  is_late};
}

uint64_t end_of_index(const Fd& index) {
  const uint64_t size = index ? file_size(index.get()) : 0;
  const uint64_t start = size - std::min<uint64_t>(size, kScannedBlock);
  std::string block;
  read_at(index.get(), start, size - start, block);
  return start + (block.find_last_of(kLineOrHoleEnds) + 1);
}

uint64_t scan_index(const Fd& index, uint64_t start, uint64_t end, const IndexVisitor& visit) {
  uint64_t position = start;
  for (std::string block;;) {
    read_at(index.get(), position, std::min<uint64_t>(kScannedBlock, end - position), block);
    std::string_view lines(block.data(), block.rfind('\n') + 1);
    if (lines.empty()) return position;
    while (!lines.empty()) {
      const std::string_view line = lines.substr(0, lines.find('\n'));
      lines.remove_prefix(line.size() + 1);
      position += line.size() + 1;
      if (!visit(line)) return position;
    }
  }
}

uint64_t scan_index_back(const Fd& index, uint64_t start, uint64_t end, const IndexVisitor& visit) {
  for (std::string block; end > start;) {
    const uint64_t from = end - std::min<uint64_t>(end - start, kScannedBlock);
    read_at(index.get(), from, end - from, block);
    // The block's first line belongs to the block before, unless there is none.
    const size_t first = from == start ? 0 : block.find('\n') + 1;
    std::string_view lines = std::string_view(block).substr(first);
    lines = lines.substr(0, lines.rfind('\n') + 1);
    end = lines.empty() ? from : from + first + lines.size();
    while (!lines.empty()) {
      lines.remove_suffix(1);
      const std::string_view line = lines.substr(lines.rfind('\n') + 1);
      lines.remove_suffix(line.size());
      end -= line.size() + 1;
      if (!visit(line)) return end;
    }
  }
  return end;
}

}  // namespace covey
