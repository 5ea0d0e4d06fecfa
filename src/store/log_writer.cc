#include "store/log_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/file.h"

namespace covey {
namespace {

constexpr size_t kMostFilesWritten = 256;

}  // namespace

LogWriter::File LogWriter::open(const std::string& name) const {
  const std::string path = directory_ + "/" + name;
  Fd fd = try_open(path, O_WRONLY | O_APPEND | O_CREAT);
  if (!fd && errno == ENOENT) {
    mkdir(directory_.c_str(), 0700);
    mkdir(parent_of(path).c_str(), 0700);
    fd = try_open(path, O_WRONLY | O_APPEND | O_CREAT);
  }
  const uint64_t size = fd ? file_size(fd.get()) : 0;
  return {std::move(fd), size};
}

bool LogWriter::append_whole(File& file, std::string_view bytes) {
  if (!file.fd) return false;
  if (write_all(file.fd.get(), bytes)) {
    file.size += bytes.size();
    return true;
  }
  const int error = errno;
  if (ftruncate(file.fd.get(), static_cast<off_t>(file.size)) != 0) {
    file.size = file_size(file.fd.get());
  }
  errno = error;
  return false;
}

bool LogWriter::append(const Output& source, std::string_view bytes, Instant at) {
  const std::string name = log_file_of(source);
  LogPiece piece{at, source, 0, bytes.size()};
  if (bytes.empty()) {
    files_.erase(name);
  } else {
    if (files_.size() >= kMostFilesWritten && !files_.contains(name)) files_.clear();
    File& file = files_[name];
    if (!file.fd) file = open(name);
    piece.offset = file.size;
    if (!append_whole(file, bytes)) return false;
  }
  if (!index_.fd) index_ = open("index");
  if (!append_whole(index_, format_piece(piece))) return false;
  if (const std::string rows = scanner_.scan(source, bytes, at); !rows.empty()) {
    if (!metrics_.fd) metrics_ = open(kMetricsFile);
    append_whole(metrics_, rows);
  }
  return true;
}

}  // namespace covey
