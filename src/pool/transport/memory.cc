#include "pool/transport/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cstdlib>

namespace covey::pool {
namespace {

struct HeapMemory final : Memory {
  ~HeapMemory() override { std::free(bytes.data()); }
};

struct MappedMemory final : Memory {
  ~MappedMemory() override { munmap(bytes.data(), bytes.size()); }
};

SharedMemory map_whole(Fd file, size_t size, int flags) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file.get(), 0);
  if (start == MAP_FAILED) return nullptr;
  auto memory = std::make_shared<MappedMemory>();
  memory->bytes = {static_cast<char*>(start), size};
  memory->file = std::move(file);
  return memory;
}

// Descriptors are given out from the lowest, so a high one means that few are left.
bool is_among_last_descriptors(const Fd& file) {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         static_cast<rlim_t>(file.get()) > limit.rlim_cur / 4 * 3;
}

}  // namespace

SharedMemory heap_memory(size_t size) {
  auto memory = std::make_shared<HeapMemory>();
  auto* start = static_cast<char*>(std::malloc(size == 0 ? 1 : size));
  if (start == nullptr) return nullptr;
  memory->bytes = {start, size};
  return memory;
}

SharedMemory new_shared_file(size_t size) {
  Fd file(open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  struct statvfs room{};
  if (!file || is_among_last_descriptors(file) || fstatvfs(file.get(), &room) != 0) return nullptr;
  if (room.f_blocks != 0 && size > room.f_bavail * room.f_frsize / 2) return nullptr;
  // Without this, a write to a full file system would be a SIGBUS.
  if (fallocate(file.get(), 0, 0, static_cast<off_t>(size)) != 0) return nullptr;
  return map_whole(std::move(file), size, MAP_SHARED | MAP_POPULATE);
}

SharedMemory lasting_memory(size_t size) {
  SharedMemory memory = size >= kWorthSharing ? new_shared_file(size) : nullptr;
  return memory ? memory : heap_memory(size);
}

SharedMemory map_file(Fd file, size_t least, Writes writes) {
  struct stat facts{};
  if (fstat(file.get(), &facts) != 0 || static_cast<size_t>(facts.st_size) < least) return nullptr;
  return map_whole(std::move(file), static_cast<size_t>(facts.st_size),
                   writes == Writes::kShared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE);
}

void discard_pages(const Memory& memory) {
  madvise(memory.bytes.data(), memory.bytes.size(), MADV_REMOVE);
}

}  // namespace covey::pool
