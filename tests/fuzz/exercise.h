#pragma once

#include <string>
#include <string_view>

namespace covey::testing {

// Takes a file through all that `check`, `plan` and `convert` do. Bad input is no failure, but
// anything thrown is, and so is a valid job that `--to covey` changes.
void exercise_readers(const std::string& name, std::string_view bytes);

}  // namespace covey::testing
