#include "pool/transport/segments.h"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <cstring>
#include <mutex>
#include <unordered_set>

namespace covey::pool {
namespace {

// kLeft: one end has let go, so the other frees the pages.
enum class Turn : uint8_t { kFree, kLent, kLeft };

// A whole page, so that the body can be remapped without it. No system has larger ones.
constexpr size_t kPreamble = size_t{64} << 10U;
constexpr int kSweepsUntilFreed = 2;
// Each is a mapping, of which a process can have about 65,000.
constexpr size_t kMostLeases = 4096;

std::atomic_ref<Turn> turn_of(const Memory& segment) {
  return std::atomic_ref(*reinterpret_cast<Turn*>(segment.bytes.data()));
}

size_t capacity_of(const Memory& segment) { return segment.bytes.size() - kPreamble; }

// Up to an eighth more, so that bodies of about one size share a segment.
size_t rounded_capacity(size_t size) {
  const size_t step = std::max(std::bit_floor(size) / 8, kPreamble);
  return (size + step - 1) / step * step;
}

void let_go(SharedMemory& segment) {
  if (segment && turn_of(*segment).exchange(Turn::kLeft) != Turn::kLent) discard_pages(*segment);
  segment.reset();
}

class SegmentUse;

struct SegmentUses {
  std::mutex mutex;
  std::unordered_set<SegmentUse*> all;
};
SegmentUses& uses();

class SegmentUse final : public Memory {
 public:
  SegmentUse(SharedMemory segment, size_t size) : segment_(std::move(segment)) {
    bytes = segment_->bytes.subspan(kPreamble, size);
  }

  ~SegmentUse() override {
    const std::lock_guard lock(uses().mutex);
    if (uses().all.erase(this) == 0 && is_private_) return;
    Turn lent = Turn::kLent;
    if (!turn_of(*segment_).compare_exchange_strong(lent, Turn::kFree)) discard_pages(*segment_);
  }

  // Puts a copy where the body is, and never gives the segment back.
  void make_private() {
    const size_t size = capacity_of(*segment_);
    void* copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    is_private_ = true;
    if (copy == MAP_FAILED) return;
    std::memcpy(copy, bytes.data(), bytes.size());
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, bytes.data()) == MAP_FAILED) {
      munmap(copy, size);
    }
  }

 private:
  SharedMemory segment_;
  bool is_private_ = false;
};

// A fork must not see its parent's later writes to an array, nor the sender's next body.
void make_leases_private() {
  uses().mutex.lock();
  for (SegmentUse* use : uses().all) use->make_private();
  uses().all.clear();
}

SegmentUses& uses() {
  // Never destroyed: other threads may drop a use while the process exits.
  static SegmentUses* const kLeases = [] {
    const auto unlock = [] { uses().mutex.unlock(); };
    pthread_atfork(make_leases_private, unlock, unlock);
    return new SegmentUses;
  }();
  return *kLeases;
}

}  // namespace

std::optional<SegmentLender::Loan> SegmentLender::lend(size_t size) {
  Slot* chosen = nullptr;
  Slot* spare = nullptr;
  for (Slot& slot : slots_) {
    if (!slot.segment) {
      if (spare == nullptr || spare->segment) spare = &slot;
    } else if (turn_of(*slot.segment) == Turn::kFree) {
      const size_t capacity = capacity_of(*slot.segment);
      if (chosen == nullptr && capacity >= size && capacity / 2 <= size) chosen = &slot;
      if (spare == nullptr) spare = &slot;
    }
  }
  if (chosen == nullptr) {
    if (spare == nullptr) return std::nullopt;
    let_go(spare->segment);
    spare->segment = new_shared_file(kPreamble + rounded_capacity(size));
    if (!spare->segment) return std::nullopt;
    chosen = spare;
  }
  chosen->idle_sweeps = 0;
  turn_of(*chosen->segment) = Turn::kLent;
  return Loan{static_cast<uint16_t>(chosen - slots_.data()),
              chosen->segment->bytes.data() + kPreamble, std::move(chosen->segment->file)};
}

bool SegmentLender::sweep() {
  bool has_any = false;
  for (Slot& slot : slots_) {
    if (slot.segment && ++slot.idle_sweeps > kSweepsUntilFreed) let_go(slot.segment);
    has_any = has_any || slot.segment;
  }
  return has_any;
}

void SegmentLender::let_go_of_all() {
  for (Slot& slot : slots_) let_go(slot.segment);
}

SharedMemory SegmentBorrower::borrow(uint16_t slot, size_t size, Fd file) {
  if (slot >= segments_.size()) return nullptr;
  SharedMemory& segment = segments_[slot];
  if (file) segment = map_file(std::move(file), kPreamble, Writes::kShared);
  if (!segment || size > capacity_of(*segment)) return nullptr;
  segment->file.reset();
  const auto use = std::make_shared<SegmentUse>(segment, size);
  {
    const std::lock_guard lock(uses().mutex);
    if (uses().all.size() < kMostLeases) {
      uses().all.insert(use.get());
      return use;
    }
  }
  SharedMemory copy = heap_memory(size);
  if (copy) std::memcpy(copy->bytes.data(), use->bytes.data(), size);
  return copy;
}

}  // namespace covey::pool
