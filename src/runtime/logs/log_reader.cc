#include "runtime/logs/log_reader.h"

#include <fcntl.h>

#include <algorithm>

#include "runtime/logs/log_kept.h"
#include "system/os/file.h"
#include "system/os/user.h"

namespace covey {
namespace {

constexpr size_t kIndexBlock = 8192;
constexpr size_t kMostOpenFiles = 128;
constexpr size_t kLongestLookBack = size_t{64} << 10U;

// What a cut leaves; though a process may print zeros too.
bool has_zeros(std::string_view bytes) { return bytes.find('\0') != std::string_view::npos; }

}  // namespace

bool LogFilter::admits(const Output& source) const {
  const ProcessId& id = source.id;
  if (attempt && id.attempt != *attempt) return false;
  if (is_side_stream(source)) return with_side_streams;
  if (is_remark(source)) return !role && !replica && !rank;
  return role.value_or(id.role) == id.role && replica.value_or(id.replica) == id.replica &&
         (!rank || id.rank == rank);
}

bool LogFilter::admits(const LogGap& gap) const {
  return !attempt || (gap.first_attempt <= *attempt && *attempt <= gap.last_attempt);
}

Fd LogFolder::open(const std::string& name) const {
  const FileIdentity identity(uid, gid);
  return try_open(dir.logs() + "/" + name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
}

LogReader::LogReader(LogFolder folder, LogFilter filter)
    : folder_(std::move(folder)), filter_(std::move(filter)) {}

bool LogReader::open_index() {
  if (!index_) index_ = folder_.open("index");
  return static_cast<bool>(index_);
}

void LogReader::reopen() {
  files_.clear();
  index_ = folder_.open("index");
  cut_ = folder_.gaps().cut;
}

std::string_view LogReader::bytes_of(const Output& source, uint64_t offset, size_t size) {
  const std::string name = log_file_of(source);
  if (files_.size() >= kMostOpenFiles && !files_.contains(name)) files_.clear();
  Fd& file = files_[name];
  if (!file) file = folder_.open(name);
  read_at(file.get(), offset, size, buffer_);
  return buffer_;
}

void LogReader::seek_last_lines(size_t count) {
  reopen();
  if (!index_) return;
  size_t lines = 0;
  const auto wants_more = [&](std::string_view line) {
    if (const auto piece = parse_piece(line); piece && filter_.admits(piece->source)) {
      lines += static_cast<size_t>(
          std::ranges::count(bytes_of(piece->source, piece->offset, piece->size), '\n'));
    }
    return lines <= count;
  };
  const uint64_t size = file_size(index_.get());
  uint64_t start = scan_index_back(index_, cut_ ? cut_->end : 0, size, wants_more);
  if (cut_ && lines <= count)
    start = scan_index_back(index_, 0, std::min(cut_->start, size), wants_more);
  rewind_to(start);
}

void LogReader::rewind_to(uint64_t position, bool whole_lines) {
  position_ = position;
  output_passed_ = 0;
  joined_late_ = whole_lines && position > 0;
  joined_streams_.clear();
}

uint64_t LogReader::stop_at_present_end() {
  open_index();
  return end_ = std::max(position_, end_of_index(index_));
}

// False if the logs may have been cut since they were opened.
bool LogReader::read_index_block(std::string& block) {
  const uint64_t end = cut_ && position_ < cut_->start ? std::min(end_, cut_->start) : end_;
  // With the byte before, which tells a file that was replaced and emptied from one with no news.
  const size_t before = position_ > 0 ? 1 : 0;
  read_at(index_.get(), position_ - before,
          before + std::min<uint64_t>(kIndexBlock, end - position_), block);
  if (block.empty()) return false;
  block.erase(0, before);
  return !has_zeros(block);
}

bool LogReader::read_some(const Sink& sink, const GapSink& on_gap) {
  if (position_ >= end_ || !open_index()) return false;
  const GapSink tell = [&](const LogGap& gap) {
    if (on_gap) {
      on_gap(gap);
    } else if (filter_.admits(gap)) {
      sink(gap_remarks_of(gap.last_attempt), describe_gap(gap), gap.from);
    }
  };
  std::string block;
  if (!is_in_cut() && !read_index_block(block)) {
    reopen();
    read_index_block(block);
  }
  if (is_in_cut()) {
    read_cut(sink, tell);
    return true;
  }
  std::string_view lines(block.data(), block.rfind('\n') + 1);
  if (lines.empty()) {
    const bool reaches_cut = cut_ && position_ + block.size() == cut_->start && !block.empty();
    if (block.size() < kIndexBlock && !reaches_cut) return false;
    position_ += block.size();
  }
  while (!lines.empty() && !is_in_cut()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    if (const auto piece = parse_piece(line); piece && !pass(*piece, sink, tell)) break;
    position_ += line.size() + 1;
    lines.remove_prefix(line.size() + 1);
  }
  return true;
}

// Hands on the gap and what was kept within the cut. It stops early if a further cut overtakes it.
void LogReader::read_cut(const Sink& sink, const GapSink& tell) {
  const LogCut recorded = cut_.value_or(LogCut());
  std::optional<KeptPieces> kept = read_kept_pieces(folder_.open(kKeptFile));
  const bool is_listed =
      kept && kept->cut.covers(position_) && kept->cut.dropped >= recorded.dropped;
  if (!kept || !is_listed) kept = KeptPieces{recorded, {}, {gap_remarks_of(0)}};
  const LogCut cut = kept->cut;
  std::erase_if(kept->pieces, [&](const KeptPiece& one) {
    return one.position < position_ || one.position >= cut.end;
  });
  const auto lost_to_filter = [&] {
    return cut.gap.bytes > cut.dropped ||
           std::ranges::any_of(kept->shortened, [&](const Output& source) {
             return is_gap_remark(source) || filter_.admits(source);
           });
  };
  const auto pass_gap = [&] {
    uint64_t until = cut.output_until_end;
    for (const auto& [position, piece] : kept->pieces) {
      if (position == cut.start) continue;
      if (piece.gap) until -= piece.gap->bytes;
      if (is_process_output(piece.source)) until -= piece.size;
    }
    LogGap gap = cut.gap;
    // A follower has seen the start of the cut.
    gap.from = std::max(gap.from, std::min(last_passed_, gap.until));
    gap.bytes = std::min(gap.bytes, until - std::min(until, output_passed_));
    if (gap.bytes > 0 && lost_to_filter()) {
      rewind_to(std::max(position_, cut.start + 1));
      tell(gap);
    }
    output_passed_ = until;
  };
  listed_ = cut_ = cut;
  bool is_past_gap = false;
  uint64_t next = cut.end;
  for (const auto& [position, piece] : kept->pieces) {
    if (position > cut.start && !std::exchange(is_past_gap, true)) pass_gap();
    if (position >= end_ || !pass(piece, sink, tell)) {
      next = position;
      is_past_gap = true;
      break;
    }
  }
  if (!is_past_gap) pass_gap();
  listed_.reset();
  position_ = next;
}

// False if the piece has been cut.
bool LogReader::pass(const LogPiece& piece, const Sink& sink, const GapSink& tell) {
  const bool was_shown = piece.is_late && piece.at >= skips_late_from_;
  if (piece.gap) {
    output_passed_ += piece.gap->bytes;
    if (!was_shown) tell(*piece.gap);
  } else if (!was_shown && filter_.admits(piece.source) && !deliver(piece, sink)) {
    return false;
  }
  if (is_process_output(piece.source)) output_passed_ += piece.size;
  last_passed_ = piece.at;
  return true;
}

// The piece may continue a line that began before the place where reading did.
std::string LogReader::line_begun_before(const LogPiece& piece) {
  const uint64_t offset =
      piece.size == 0 ? file_size(folder_.open(log_file_of(piece.source)).get()) : piece.offset;
  const size_t back = std::min<uint64_t>(offset, kLongestLookBack);
  if (has_zeros(bytes_of(piece.source, offset - back, back))) cut_ = folder_.gaps().cut;
  return buffer_.substr(buffer_.find_last_of(cut_ ? kLineOrHoleEnds : "\n") + 1);
}

bool LogReader::deliver(const LogPiece& piece, const Sink& sink) {
  const bool joins = joined_late_ && joined_streams_.insert(log_file_of(piece.source)).second;
  const std::string begun = joins ? line_begun_before(piece) : "";
  std::string_view bytes;
  if (piece.size > 0) bytes = bytes_of(piece.source, piece.offset, piece.size);
  if (bytes.size() < piece.size) {
    reopen();
    bytes = bytes_of(piece.source, piece.offset, piece.size);
  }
  // After the read, since a cut is recorded before it is made.
  if (bytes.size() < piece.size || has_zeros(bytes)) cut_ = folder_.gaps().cut;
  if (listed_ ? cut_ && cut_->dropped > listed_->dropped : is_in_cut()) return false;
  if (!begun.empty()) sink(piece.source, begun, piece.at);
  if (piece.size == 0 || !bytes.empty()) sink(piece.source, bytes, piece.at);
  return true;
}

}  // namespace covey
