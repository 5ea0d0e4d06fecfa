#include "store/log_reader.h"

#include <fcntl.h>

#include <algorithm>

#include "os/file.h"
#include "os/user.h"

namespace covey {
namespace {

constexpr size_t kIndexBlock = 8192;
constexpr size_t kMostOpenFiles = 128;
constexpr size_t kLongestLookBack = size_t{64} << 10U;

}  // namespace

bool LogFilter::admits(const Output& source) const {
  const ProcessId& id = source.id;
  if (attempt && id.attempt != *attempt) return false;
  if (is_side_stream(source)) return with_side_streams;
  if (is_remark(source)) return !role && !replica && !rank;
  return role.value_or(id.role) == id.role && replica.value_or(id.replica) == id.replica &&
         (!rank || id.rank == rank);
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

std::string_view LogReader::bytes_of(const Output& source, uint64_t offset, size_t size) {
  const std::string name = log_file_of(source);
  if (files_.size() >= kMostOpenFiles && !files_.contains(name)) files_.clear();
  Fd& file = files_[name];
  if (!file) file = folder_.open(name);
  read_at(file.get(), offset, size, buffer_);
  return buffer_;
}

void LogReader::seek_last_lines(size_t count) {
  if (!open_index()) return;
  uint64_t end = file_size(index_.get());
  size_t lines = 0;
  std::string block;
  while (end > 0 && lines <= count) {
    const uint64_t start = end - std::min<uint64_t>(end, kIndexBlock);
    read_at(index_.get(), start, end - start, block);
    // The block's first line belongs to the block before, unless there is none.
    const size_t first = start == 0 ? 0 : block.find('\n') + 1;
    Strings entries = split(std::string_view(block).substr(first), '\n');
    if (entries.empty()) entries.emplace_back();
    end -= entries.back().size();
    entries.pop_back();
    if (entries.empty()) end = start;
    for (; !entries.empty() && lines <= count; entries.pop_back()) {
      end -= entries.back().size() + 1;
      const auto piece = parse_piece(entries.back());
      if (!piece || !filter_.admits(piece->source)) continue;
      lines += static_cast<size_t>(
          std::ranges::count(bytes_of(piece->source, piece->offset, piece->size), '\n'));
    }
  }
  rewind_to(end);
}

void LogReader::rewind_to(uint64_t position, bool whole_lines) {
  position_ = position;
  joined_late_ = whole_lines && position > 0;
  joined_streams_.clear();
}

uint64_t LogReader::stop_at_present_end() {
  const uint64_t size = open_index() ? file_size(index_.get()) : 0;
  const uint64_t start = size - std::min<uint64_t>(size, kIndexBlock);
  std::string block;
  read_at(index_.get(), start, size - start, block);
  return end_ = std::max(position_, start + (block.rfind('\n') + 1));
}

bool LogReader::read_some(const Sink& sink) {
  if (!open_index()) return false;
  std::string block;
  read_at(index_.get(), position_, std::min<uint64_t>(kIndexBlock, end_ - position_), block);
  const size_t whole = block.rfind('\n') + 1;
  if (whole == 0 && block.size() < kIndexBlock) return false;
  position_ += whole == 0 ? block.size() : whole;
  for (const std::string& line : split(std::string_view(block).substr(0, whole), '\n')) {
    const auto piece = parse_piece(line);
    if (piece && filter_.admits(piece->source)) deliver(*piece, sink);
  }
  return true;
}

void LogReader::deliver(const LogPiece& piece, const Sink& sink) {
  if (joined_late_ && joined_streams_.insert(log_file_of(piece.source)).second) {
    // The piece may continue a line that began before the place where reading did.
    const uint64_t offset =
        piece.size == 0 ? file_size(folder_.open(log_file_of(piece.source)).get()) : piece.offset;
    const size_t back = std::min<uint64_t>(offset, kLongestLookBack);
    const std::string_view before = bytes_of(piece.source, offset - back, back);
    const std::string_view line_start = before.substr(before.rfind('\n') + 1);
    if (!line_start.empty()) sink(piece.source, line_start, piece.at);
  }
  if (piece.size == 0) {
    sink(piece.source, {}, piece.at);
    return;
  }
  const std::string_view bytes = bytes_of(piece.source, piece.offset, piece.size);
  if (!bytes.empty()) sink(piece.source, bytes, piece.at);
}

}  // namespace covey
