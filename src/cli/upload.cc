#include "cli/upload.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "cli/terminal.h"
#include "system/archives/archive.h"
#include "system/os/system.h"

namespace covey {
namespace {

class ProgressBar {
 public:
  ProgressBar(std::string label, int64_t total)
      : label_(std::move(label)),
        total_(total),
        visible_(total > kLeastShown && is_capable_terminal(STDERR_FILENO)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (visible_) write_all(STDERR_FILENO, "\r\x1b[K");
  }

  void show(int64_t done) {
    constexpr int64_t kWidth = 24;
    if (!visible_ || now() < next_drawing_) return;
    next_drawing_ = now() + std::chrono::milliseconds(50);
    done = std::min(done, total_);
    const std::string filled(static_cast<size_t>(done * kWidth / total_), '#');
    write_all(STDERR_FILENO, format("\r{} [{:<{}}] {} of {}\x1b[K", label_, filled, kWidth,
                                    format_size(done), format_size(total_)));
  }

 private:
  static constexpr int64_t kLeastShown = 1 << 20;

  std::string label_;
  int64_t total_;
  bool visible_;
  Instant next_drawing_;
};

PackedArchive pack_with_progress(const Inventory& inventory) {
  ProgressBar bar("packing", inventory.bytes);
  return pack_archive(inventory, [&](int64_t done) { bar.show(done); });
}

}  // namespace

std::string upload_snapshot(ServerClient& server, const Inventory& inventory) {
  const PackedArchive archive = pack_with_progress(inventory);
  const std::string path = "/snapshots/" + archive.digest;
  try {
    server.call({"GET", path});
  } catch (const HttpError& error) {
    if (error.status() != 404) throw;
    ProgressBar bar("uploading", archive.size);
    server.call({.method = "PUT",
                 .target = path,
                 .body_file = archive.file.get(),
                 .on_progress = [&](int64_t done) { bar.show(done); }});
  }
  return archive.digest;
}

}  // namespace covey
