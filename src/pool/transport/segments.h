#pragma once

// Shared memory that one end of a link lends to the other, again and again. The sender copies a
// body in, and the receiver uses it in place for as long as it likes. A word at the segment's start
// says whose turn it is, so giving it back takes no message.

#include <array>
#include <cstdint>
#include <optional>

#include "pool/transport/memory.h"

namespace covey::pool {

inline constexpr size_t kSegmentSlots = 32;

class SegmentLender {
 public:
  SegmentLender() = default;
  SegmentLender(const SegmentLender&) = delete;
  SegmentLender& operator=(const SegmentLender&) = delete;
  ~SegmentLender() { let_go_of_all(); }

  struct Loan {
    uint16_t slot = 0;
    char* body = nullptr;
    Fd file;  // If the receiver has yet to get this segment.
  };
  // Absent if all slots are lent, or there is no room.
  std::optional<Loan> lend(size_t size);

  // Lets go of what has not been used since the call before last. False if nothing is left.
  bool sweep();
  void let_go_of_all();

 private:
  struct Slot {
    SharedMemory segment;
    int idle_sweeps = 0;
  };
  std::array<Slot, kSegmentSlots> slots_;
};

class SegmentBorrower {
 public:
  // `file` comes with a new segment. Null if the sender makes no sense. The sender gets the segment
  // back when the result is destroyed.
  SharedMemory borrow(uint16_t slot, size_t size, Fd file);

 private:
  std::array<SharedMemory, kSegmentSlots> segments_;
};

}  // namespace covey::pool
