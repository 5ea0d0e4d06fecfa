// `covey-simulation seeds FIRST COUNT` tries faults, and `covey-simulation nodes COUNT` a size.

#include <fstream>
#include <iostream>

#include "base/text.h"
#include "simulation/workflows.h"

namespace {

// getrusage() would count the peak of whoever started this program.
int64_t peak_kilobytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  int64_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace covey::testing;
  const covey::Strings words(argv + 1, argv + argc);
  const auto number = [&](size_t at) {
    return static_cast<int>(covey::parse_integer(words[at]).value_or(1));
  };
  int violations = 0;
  double seconds = 0;
  const auto check = [&](int label, const SimulatedRun& run) {
    seconds += run.supervisor_seconds;
    if (!run.violation.empty() && ++violations <= 20)
      std::cerr << label << ": " << run.violation << "\n";
  };
  const auto kilobytes_before = peak_kilobytes();
  if (words.size() == 3 && words[0] == "seeds") {
    for (int seed = number(1); seed < number(1) + number(2); ++seed) {
      check(seed, simulate_faults(seed));
      check(seed, simulate_workflow(seed));
    }
  } else if (words.size() == 2 && words[0] == "nodes") {
    check(number(1), simulate_size(number(1)));
  } else {
    std::cerr << "usage: covey-simulation seeds FIRST COUNT | nodes COUNT\n";
    return 2;
  }
  std::cout << "violations " << violations << "\nseconds " << seconds << "\nkilobytes "
            << peak_kilobytes() - kilobytes_before << "\n";
  return violations == 0 ? 0 : 1;
}
