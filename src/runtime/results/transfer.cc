#include "runtime/results/transfer.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <exception>
#include <filesystem>
#include <memory>
#include <thread>

#include "base/error.h"
#include "base/utf8.h"
#include "system/archives/archive.h"
#include "system/os/file.h"

namespace covey {
namespace {

constexpr int kTransferBlock = 256 << 10;

// A link into the root has to lead into the copy, and one out of it to the same place as before.
std::string portable_target(const std::string& root, const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path target = fs::read_symlink(fs::path(root) / path, error);
  const fs::path folder = (fs::path(root) / path).parent_path();
  const fs::path stated = (folder / target).lexically_normal();
  if (error || (root != "/" && !lies_within(stated, root))) return error ? "" : stated.string();
  return target.is_relative() ? target : stated.lexically_relative(folder);
}

class TarWriter {
 public:
  explicit TarWriter(const ByteSink& sink) : sink_(sink) {
    // The one format with times finer than a second, by which scripts find their last checkpoint.
    archive_write_set_format_pax(writer_.get());
    archive_write_set_format_option(writer_.get(), "pax", "hdrcharset", "BINARY");
    archive_write_set_bytes_per_block(writer_.get(), kTransferBlock);
    archive_write_set_bytes_in_last_block(writer_.get(), 1);
    archive_write_open(writer_.get(), this, nullptr, pass_on, nullptr);
  }
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;
  // Closing pads an archive that was given up, which would then look whole.
  ~TarWriter() {
    is_over_ = true;
    archive_write_close(writer_.get());
  }

  // False, with errno set, if it cannot be read.
  bool add(const std::string& root, const FileEntry& entry) {
    const std::string path = root + "/" + entry.path;
    const bool is_file = entry.kind == FileEntry::Kind::kFile;
    const Fd file = try_open(path, O_NOFOLLOW | (is_file ? O_RDONLY | O_NONBLOCK : O_PATH));
    struct stat info{};
    if (!file || fstat(file.get(), &info) != 0) return false;
    const std::string target = S_ISLNK(info.st_mode) ? portable_target(root, entry.path) : "";
    if (is_file ? !S_ISREG(info.st_mode) : !S_ISDIR(info.st_mode) && target.empty()) {
      errno = EINVAL;
      return false;
    }
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                          archive_entry_free);
    archive_entry_set_pathname(header.get(),
                               (entry.sent_as.empty() ? entry.path : entry.sent_as).c_str());
    archive_entry_set_mode(header.get(), info.st_mode & (S_IFMT | 0777U));
    archive_entry_set_mtime(header.get(), info.st_mtim.tv_sec, info.st_mtim.tv_nsec);
    archive_entry_set_size(header.get(), is_file ? info.st_size : 0);
    if (!target.empty()) archive_entry_set_symlink(header.get(), target.c_str());
    check(archive_write_header(writer_.get(), header.get()) >= ARCHIVE_WARN);
    const auto size = static_cast<uint64_t>(is_file ? info.st_size : 0);
    for (uint64_t done = 0; done < size; done += block_.size()) {
      read_at(file.get(), done, std::min<uint64_t>(kTransferBlock, size - done), block_);
      if (block_.empty()) throw Error(printable(path) + " shrank while it was read; try again");
      check(archive_write_data(writer_.get(), block_.data(), block_.size()) >= 0);
    }
    return true;
  }

  void finish() { check(archive_write_close(writer_.get()) == ARCHIVE_OK); }

 private:
  static la_ssize_t pass_on(archive* /*writer*/, void* context, const void* data, size_t size) {
    auto& self = *static_cast<TarWriter*>(context);
    if (self.is_over_) return -1;
    try {
      self.sink_({static_cast<const char*>(data), size});
      return static_cast<la_ssize_t>(size);
    } catch (const Error&) {
      self.failure_ = std::current_exception();
      return -1;
    }
  }

  void check(bool worked) const {
    if (failure_) std::rethrow_exception(failure_);
    if (!worked) throw Error("cannot pack the files");
  }

  const ByteSink& sink_;
  std::unique_ptr<archive, int (*)(archive*)> writer_{archive_write_new(), archive_write_free};
  std::exception_ptr failure_;
  std::string block_;
  bool is_over_ = false;
};

}  // namespace

Strings send_files(const FileList& files, const ByteSink& sink) {
  const std::string root = absolute_path(files.root);
  Strings remarks = files.unreadable;
  TarWriter writer(sink);
  for (const FileEntry& entry : files.entries) {
    if (!writer.add(root, entry) && errno != ENOENT) remarks.push_back(entry.path);
  }
  writer.finish();
  for (std::string& text : remarks) text = printable(text) + " cannot be read, and was not copied";
  return remarks;
}

// libarchive pulls and a source pushes, so a pipe joins them.
void receive_files(const TarSource& source, const std::string& directory) {
  make_directories(directory);
  Pipe pipe = make_pipe();
  fcntl(pipe.writer.get(), F_SETPIPE_SZ, 4 * kTransferBlock);
  std::exception_ptr failure;
  std::atomic<bool> has_failed = false;
  std::thread unpacker([&] {
    try {
      unpack_archive(pipe.reader.get(), directory);
    } catch (const Error&) {
      failure = std::current_exception();
      has_failed = true;
    }
    for (std::array<char, 4096> rest{}; read(pipe.reader.get(), rest.data(), rest.size()) != 0;) {
    }
  });
  const auto finish = [&] {
    pipe.writer.reset();
    unpacker.join();
  };
  try {
    source([&](std::string_view bytes) {
      if (has_failed) std::rethrow_exception(failure);
      write_all(pipe.writer.get(), bytes);
    });
  } catch (...) {
    finish();
    throw;
  }
  finish();
  if (failure) std::rethrow_exception(failure);
}

Strings copy_files(const FileList& files, const std::string& directory) {
  Strings remarks;
  receive_files([&](const ByteSink& sink) { remarks = send_files(files, sink); }, directory);
  return remarks;
}

}  // namespace covey
