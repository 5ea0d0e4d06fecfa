#pragma once

// The memory that a message lives in. Shared files are in /dev/shm and have no name, so they go
// with the last process that uses them.

#include <cstddef>
#include <memory>
#include <span>

#include "system/os/fd.h"

namespace covey::pool {

// Below this, sharing costs more than copying through a socket.
inline constexpr size_t kWorthSharing = size_t{64} << 10U;

struct Memory {
  virtual ~Memory() = default;

  std::span<char> bytes;
  Fd file;  // Only while it may be passed to another process.
};
using SharedMemory = std::shared_ptr<Memory>;

// Each of these is null if there is no room.
SharedMemory heap_memory(size_t size);
// Takes at most half of what /dev/shm has left, since data loaders need it too.
SharedMemory new_shared_file(size_t size);
// A shared file where that is possible and worthwhile, and otherwise the heap.
SharedMemory lasting_memory(size_t size);

enum class Writes : bool { kPrivate, kShared };
// Another process's file, of which `least` bytes are wanted. Null if it is shorter.
SharedMemory map_file(Fd file, size_t least, Writes writes);

// Gives a shared file's pages back, whoever still maps it.
void discard_pages(const Memory& memory);

}  // namespace covey::pool
