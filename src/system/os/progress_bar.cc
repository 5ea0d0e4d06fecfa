#include "system/os/progress_bar.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "system/os/fd.h"
#include "system/os/system.h"

namespace covey {

bool is_capable_terminal(int fd) { return isatty(fd) != 0 && get_env("TERM") != "dumb"; }

ProgressBar::ProgressBar(std::string label, int64_t total_bytes) : label_(std::move(label)) {
  grow(total_bytes);
}

void ProgressBar::grow(int64_t bytes) {
  total_ += bytes;
  visible_ = total_ > 1 << 20 && is_capable_terminal(STDERR_FILENO);
}

ProgressBar::~ProgressBar() {
  if (visible_) write_all(STDERR_FILENO, "\r\x1b[K");
}

void ProgressBar::show(int64_t done) {
  constexpr int64_t kWidth = 24;
  if (!visible_ || now() < next_drawing_) return;
  next_drawing_ = now() + std::chrono::milliseconds(50);
  done = std::min(done, total_);
  const std::string filled(static_cast<size_t>(done * kWidth / total_), '#');
  write_all(STDERR_FILENO, format("\r{} [{:<{}}] {} of {}\x1b[K", label_, filled, kWidth,
                                  format_size(done), format_size(total_)));
}

}  // namespace covey
