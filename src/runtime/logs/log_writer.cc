#include "runtime/logs/log_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "runtime/logs/log_cap.h"
#include "runtime/logs/log_cut.h"
#include "system/os/file.h"

namespace covey {
namespace {

constexpr size_t kMostFilesWritten = 256;
constexpr size_t kMostHeldBytes = size_t{1} << 20U;
// About what a piece takes in the index.
constexpr size_t kPieceOverhead = 64;
constexpr uint64_t kLongestCheckInterval = uint64_t{1} << 20U;

}  // namespace

LogWriter::File LogWriter::open(const std::string& name) const {
  const std::string path = dir_.logs() + "/" + name;
  Fd fd = try_open(path, O_WRONLY | O_APPEND | O_CREAT);
  if (!fd && errno == ENOENT) {
    mkdir(dir_.logs().c_str(), 0700);
    if (mkdir(parent_of(path).c_str(), 0700) != 0 && errno != EEXIST) return {};
    fd = try_open(path, O_WRONLY | O_APPEND | O_CREAT);
  }
  const uint64_t size = fd ? file_size(fd.get()) : 0;
  return {std::move(fd), size};
}

bool LogWriter::open_index() {
  if (index_.fd) return true;
  index_ = open("index");
  // Logs that an earlier supervisor began may be large already.
  if (!taken_) check_interval_ = index_.size > 0 ? 0 : kLeastLogLimit;
  return static_cast<bool>(index_.fd);
}

const Fd& LogWriter::gaps_file() {
  if (gaps_) return gaps_;
  gaps_ = try_open(dir_.logs() + "/" + kGapsFile, O_RDWR | O_CREAT);
  if (gaps_ && file_size(gaps_.get()) > 0) {
    record_ = read_gap_record(gaps_);
  } else {
    write_gap_record(gaps_, record_);
  }
  return gaps_;
}

void LogWriter::roll_back(File& file, uint64_t size) {
  const int error = errno;
  file.size =
      ftruncate(file.fd.get(), static_cast<off_t>(size)) == 0 ? size : file_size(file.fd.get());
  errno = error;
}

bool LogWriter::append_whole(File& file, std::string_view bytes) {
  if (!file.fd) return false;
  if (!write_all(file.fd.get(), bytes)) {
    roll_back(file, file.size);
    return false;
  }
  file.size += bytes.size();
  return true;
}

bool LogWriter::store(LogPiece piece, std::string_view bytes) {
  if (!open_index()) return false;
  const std::string name = log_file_of(piece.source);
  piece.size = bytes.size();
  File* file = nullptr;
  if (bytes.empty()) {
    files_.erase(name);
  } else {
    if (files_.size() >= kMostFilesWritten && !files_.contains(name)) files_.clear();
    file = &files_[name];
    if (!file->fd) *file = open(name);
    piece.offset = file->size;
    if (!append_whole(*file, bytes)) return false;
  }
  const std::string line = format_piece(piece);
  if (!append_whole(index_, line)) {
    if (file != nullptr) roll_back(*file, piece.offset);
    return false;
  }
  const std::string rows = scanner_.scan(piece.source, bytes, piece.at);
  if (!rows.empty()) {
    if (!metrics_.fd) metrics_ = open(kMetricsFile);
    if (!append_whole(metrics_, rows)) {
      const Fd& gaps = gaps_file();
      add_gap(record_.metrics, {0, piece.at, piece.at});
      write_gap_record(gaps, record_);
    }
  }
  unchecked_ += bytes.size() + line.size() + rows.size();
  if (unchecked_ >= check_interval_) check_room();
  return true;
}

bool LogWriter::append(const Output& source, std::string_view bytes, Instant at) {
  if (refusal_ == 0) {
    if (store({at, source}, bytes)) return true;
    if (make_room_after_refusal() && store({at, source}, bytes)) return true;
    refusal_ = errno;
  }
  held_.push_back({{.at = at, .source = source, .is_late = true}, std::string(bytes)});
  held_bytes_ += bytes.size() + kPieceOverhead;
  drop_held(kMostHeldBytes);
  return false;
}

// Keeps errno.
bool LogWriter::make_room_after_refusal() {
  const int error = errno;
  // The file system's free room says nothing of a user's quota.
  if (error == EDQUOT) quota_limit_ = room_taken_by_logs(dir_) / kLogShareDivisor;
  const uint64_t before = taken_.value_or(0) + unchecked_;
  check_room();
  errno = error;
  return taken_.value_or(before) < before;
}

void LogWriter::append_gap(const LogGap& gap) {
  drop_held(0);
  add_gap(unstored_, gap);
  unstored_was_shown_ = false;
  if (refusal_ == 0 && !store_gap()) refusal_ = errno;
}

void LogWriter::drop_held(size_t most) {
  for (; held_bytes_ > most; held_.pop_front()) {
    const auto& [piece, bytes] = held_.front();
    const Output& source = piece.source;
    held_bytes_ -= bytes.size() + kPieceOverhead;
    add_gap(unstored_, {is_process_output(source) ? bytes.size() : 0, piece.at, piece.at,
                        source.id.attempt, source.id.attempt});
    if (bytes.empty() || bytes.ends_with('\n')) {
      broken_off_.erase(log_file_of(source));
    } else {
      broken_off_.insert(log_file_of(source));
    }
  }
}

bool LogWriter::store_gap() {
  if (!unstored_) return true;
  if (!open_index() || !gaps_file()) return false;
  GapRecord record = record_;
  add_gap(record.unstored, *unstored_);
  const uint64_t index_size = index_.size;
  if (!append_whole(index_, format_piece({.gap = unstored_, .is_late = unstored_was_shown_})))
    return false;
  if (!write_gap_record(gaps_, record)) {
    roll_back(index_, index_size);
    return false;
  }
  record_ = record;
  unstored_.reset();
  unstored_was_shown_ = true;
  scanner_.forget_unfinished_lines();
  return true;
}

void LogWriter::store_held(size_t most) {
  if (refusal_ == 0) return;
  drop_held(most);
  if (!store_gap()) return;
  for (; !held_.empty(); held_.pop_front()) {
    const auto& [piece, bytes] = held_.front();
    const std::string name = log_file_of(piece.source);
    // The rest of a line would pass for a whole one.
    const size_t skipped = broken_off_.contains(name) ? bytes.find('\n') + 1 : 0;
    const bool has_rest = bytes.empty() || skipped < bytes.size();
    if (has_rest && !store(piece, std::string_view(bytes).substr(skipped))) return;
    broken_off_.erase(name);
    held_bytes_ -= bytes.size() + kPieceOverhead;
  }
  refusal_ = 0;
}

void LogWriter::check_room() {
  const uint64_t taken = taken_ ? *taken_ + unchecked_ : room_taken_by_logs(dir_);
  taken_ = taken;
  unchecked_ = 0;
  check_interval_ = kLongestCheckInterval;
  const std::optional<DiskSpace> disk = disk_space(dir_.path);
  if (!disk) return;
  is_large_ = is_large_ || taken >= kLeastLogLimit;
  if (!is_large_) {
    check_interval_ = kLeastLogLimit - taken;
    return;
  }
  const uint64_t limit =
      std::min({claim_.limit(*disk, taken), std::max(least_log_share(*disk), quota_limit_),
                log_cap_of(dir_)});
  check_interval_ = std::clamp(limit / 16, kLeastLogLimit / 2, kLongestCheckInterval);
  if (!gaps_file()) return;

  const uint64_t kept = kept_of_each_end(limit);
  // Logs with a gap have lost their middle anyway, so they get less room.
  if (taken <= (record_.cut ? limit / 2 : limit)) return;
  // What cannot be cut may pass the limit by itself.
  if (taken < taken_after_cut_ + kept && limit > limit_at_cut_ / 2) return;
  files_.clear();
  index_ = {};
  metrics_ = {};
  cut_logs(dir_, kept, gaps_, record_);
  taken_ = taken_after_cut_ = room_taken_by_logs(dir_);
  limit_at_cut_ = limit;
}

}  // namespace covey
