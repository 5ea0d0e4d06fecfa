#include "targets/nodes/in_parallel.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/error.h"
#include "base/format.h"

namespace covey {

Strings in_parallel(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t kMostAtOnce = 64;
  Strings problems(count);
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (const std::exception& error) {
        problems[index] = error.what();
      }
    }
  };
  std::vector<std::jthread> others;
  while (others.size() + 1 < std::min(count, kMostAtOnce)) others.emplace_back(take_turns);
  take_turns();
  others.clear();
  return problems;
}

void throw_any(Strings problems) {
  constexpr size_t kMostShown = 8;
  std::erase(problems, "");
  if (const size_t count = problems.size(); count > kMostShown) {
    problems.resize(kMostShown);
    problems.push_back(format("and {} more", count - kMostShown));
  }
  if (!problems.empty()) throw Error(join(problems, "\n"), kExitUnavailable);
}

}  // namespace covey
