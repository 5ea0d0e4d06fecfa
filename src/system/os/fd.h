#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace covey {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// Both ends close on exec.
struct Pipe {
  Fd reader;
  Fd writer;
};
Pipe make_pipe();

void set_nonblocking(int fd);

// False, with errno set, if not all of it could be written.
bool write_all(int fd, std::string_view data);

std::string error_text(int error);

// Throws Error: "ACTION: the text of errno".
[[noreturn]] void throw_errno(const std::string& action);

}  // namespace covey
