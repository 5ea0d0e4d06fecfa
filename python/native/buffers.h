#pragma once

// Between Python's objects and the parts of a message.

#include <nanobind/nanobind.h>

#include <vector>

#include "pool/transport/link.h"

namespace covey::pool {

namespace nb = nanobind;

struct Blob {
  SharedMemory memory;
};

// The bytes of a `bytes` object, and of each in a list of contiguous buffers or None.
class Borrowed {
 public:
  Borrowed(nb::handle data, nb::handle buffers);

  Parts parts() const { return all_.empty() ? Parts(&first_, 1) : Parts(all_); }
  size_t size() const { return size_; }

 private:
  struct Release {
    void operator()(Py_buffer* view) const;
  };

  std::string_view first_;
  std::vector<std::string_view> all_;
  std::vector<std::unique_ptr<Py_buffer, Release>> views_;
  size_t size_ = 0;
};

// The first part.
nb::object data_of(const Message& message);
// The others, as writable buffers that keep the message's memory. None if there are none.
nb::object buffers_of(const Message& message);

void bind_buffers(nb::module_& module);

}  // namespace covey::pool
