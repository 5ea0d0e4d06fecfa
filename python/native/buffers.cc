#include "buffers.h"

#include <array>

#include "waiting.h"

namespace covey::pool {
namespace {

struct Part {
  SharedMemory memory;
  std::span<char> bytes;
};

int lend_part(PyObject* self, Py_buffer* view, int flags) {
  const std::span<char> bytes = nb::inst_ptr<Part>(self)->bytes;
  return PyBuffer_FillInfo(view, self, bytes.data(), std::ssize(bytes), 0, flags);
}

// Deeper ones may contain themselves.
constexpr int kDeepestPlain = 6;

bool is_plain(PyObject* value, int depth, int& budget) {
  if (--budget < 0) return false;
  if (value == Py_None || PyLong_CheckExact(value) || PyUnicode_CheckExact(value) ||
      PyFloat_CheckExact(value) || PyBool_Check(value) || PyBytes_CheckExact(value)) {
    return true;
  }
  if (depth == kDeepestPlain) return false;
  if (const bool is_tuple = PyTuple_CheckExact(value); is_tuple || PyList_CheckExact(value)) {
    for (Py_ssize_t index = 0; index < Py_SIZE(value); ++index) {
      PyObject* item = is_tuple ? PyTuple_GetItem(value, index) : PyList_GetItem(value, index);
      if (!is_plain(item, depth + 1, budget)) return false;
    }
    return true;
  }
  if (!PyDict_CheckExact(value)) return false;
  PyObject* key = nullptr;
  PyObject* item = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(value, &position, &key, &item) != 0;) {
    if (!is_plain(key, depth + 1, budget) || !is_plain(item, depth + 1, budget)) return false;
  }
  return true;
}

}  // namespace

void Borrowed::Release::operator()(Py_buffer* view) const {
  PyBuffer_Release(view);
  delete view;
}

Borrowed::Borrowed(nb::handle data, nb::handle buffers) {
  char* start = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(data.ptr(), &start, &size) != 0) throw nb::python_error();
  first_ = {start, size_ = static_cast<size_t>(size)};
  if (buffers.is_none()) return;
  all_.push_back(first_);
  for (const nb::handle buffer : buffers) {
    auto view = std::make_unique<Py_buffer>();
    if (PyObject_GetBuffer(buffer.ptr(), view.get(), PyBUF_ANY_CONTIGUOUS) != 0) {
      throw nb::python_error();
    }
    all_.emplace_back(static_cast<const char*>(view->buf), static_cast<size_t>(view->len));
    size_ += all_.back().size();
    views_.emplace_back(view.release());
  }
}

nb::object data_of(const Message& message) {
  const std::span<char> bytes = message.parts.front();
  if (bytes.size() >= kWorthSharing) return nb::cast(Part{message.memory, bytes});
  return nb::bytes(bytes.data(), bytes.size());
}

nb::object buffers_of(const Message& message) {
  if (message.parts.size() == 1) return nb::none();
  nb::list buffers;
  for (const std::span<char> bytes : std::span(message.parts).subspan(1)) {
    buffers.append(Part{message.memory, bytes});
  }
  return buffers;
}

void bind_buffers(nb::module_& module) {
  static const std::array<PyType_Slot, 2> kPartSlots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(lend_part)}, {0, nullptr}}};
  const nb::class_<Part> part(module, "Part", nb::type_slots(kPartSlots.data()));
  nb::class_<Blob>(module, "Blob")
      .def("__init__", [](Blob* self, nb::handle data, nb::handle buffers) {
        const Borrowed borrowed(data, buffers);
        SharedMemory memory;
        without_gil([&] { memory = make_blob(borrowed.parts()); });
        new (self) Blob{std::move(memory)};
      });
  module.def(
      "is_plain",
      [](nb::handle value) {
        int budget = 1000;
        return is_plain(value.ptr(), 0, budget);
      },
      nb::arg().none());
}

}  // namespace covey::pool
