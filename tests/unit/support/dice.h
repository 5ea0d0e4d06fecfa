#pragma once

#include <random>

namespace covey::testing {

// Randomness for a simulation, all from one seed.
class Dice {
 public:
  explicit Dice(int seed) : engine_(static_cast<unsigned>(seed)) {}

  int below(int bound) { return static_cast<int>(engine_() % static_cast<unsigned>(bound)); }
  int between(int least, int most) { return least + below(most - least + 1); }
  bool one_in(int odds) { return below(odds) == 0; }

  template <typename Enum>
  Enum any() {
    return static_cast<Enum>(below(static_cast<int>(names_of(Enum{}).size())));
  }

 private:
  std::mt19937 engine_;
};

}  // namespace covey::testing
