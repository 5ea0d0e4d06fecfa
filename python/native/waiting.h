#pragma once

// Blocking on behalf of a Python thread.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>

namespace covey::pool {

inline void retake_gil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    // Python ends a daemon thread here when it shuts down, and unwinding further would abort.
    for (;;) pause();
  }
}

template <class Action>
void without_gil(const Action& action) {
  PyThreadState* thread = PyEval_SaveThread();
  std::exception_ptr thrown;
  try {
    action();
  } catch (...) {
    thrown = std::current_exception();
  }
  retake_gil(thread);
  if (thrown) std::rethrow_exception(thrown);
}

// Calls `step(milliseconds)` until it is true or `timeout` seconds have passed, and runs Python's
// signal handlers in between. A `longest` of -1 is no limit.
template <class Step>
bool wait_in_steps(std::optional<double> timeout, int longest, const Step& step) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = timeout ? Clock::now() : Clock::time_point();
  for (double left = timeout.value_or(0);;) {
    const double most = longest < 0 ? 1e9 : longest;
    const int milliseconds =
        timeout ? static_cast<int>(std::clamp(std::ceil(left * 1000), 0.0, most)) : longest;
    bool is_done = false;
    without_gil([&] { is_done = step(milliseconds); });
    if (is_done) return true;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    if (!timeout) continue;
    left = *timeout - std::chrono::duration<double>(Clock::now() - start).count();
    if (left <= 0) return false;
  }
}

}  // namespace covey::pool
