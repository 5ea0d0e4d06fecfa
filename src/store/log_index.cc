#include "store/log_index.h"

#include "base/format.h"

namespace covey {
namespace {

constexpr std::string_view kRemarks = "@covey";
constexpr int64_t kLargestPiece = int64_t{16} << 20;

}  // namespace

Output remarks_of(int attempt) { return {{attempt, std::string(kRemarks)}, Stream::kStderr}; }

bool is_remark(const Output& source) { return source.id.role == kRemarks; }

std::string log_file_of(const Output& source) {
  const ProcessId& id = source.id;
  if (is_remark(source)) return format("attempt-{}/covey.log", id.attempt);
  if (is_side_stream(source))
    return format("attempt-{}/{}-{}.{}", id.attempt, id.role, id.replica, id.process.substr(1));
  return format("attempt-{}/{}-{}.{}.{}", id.attempt, id.role, id.replica, id.process,
                name_of(source.stream));
}

std::string format_piece(const LogPiece& piece) {
  const ProcessId& id = piece.source.id;
  return format("{} {} {} {} {} {} {} {} {}\n", piece.at.time_since_epoch().count(), id.attempt,
                id.role, id.replica, id.process.empty() ? "-" : id.process,
                id.rank ? std::to_string(*id.rank) : "-", name_of(piece.source.stream),
                piece.offset, piece.size);
}

std::optional<LogPiece> parse_piece(std::string_view line) {
  const Strings fields = split(line, ' ');
  if (fields.size() != 9) return std::nullopt;
  const auto number = [&](size_t i) { return parse_integer(fields[i]).value_or(-1); };
  const auto stream = enum_named<Stream>(fields[6]);
  if (!stream || number(7) < 0 || number(8) < 0 || number(8) > kLargestPiece) return std::nullopt;
  ProcessId id{static_cast<int>(number(1)), fields[2], static_cast<int>(number(3)),
               fields[4] == "-" ? "" : fields[4]};
  if (number(5) >= 0) id.rank = static_cast<int>(number(5));
  return LogPiece{Instant(Duration(number(0))),
                  {std::move(id), *stream},
                  static_cast<uint64_t>(number(7)),
                  static_cast<size_t>(number(8))};
}

}  // namespace covey
