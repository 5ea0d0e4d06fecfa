#pragma once

// Properties, run and shrunk by RapidCheck, whose headers are slow enough to keep to one file. The
// seed is fixed; RC_PARAMS="seed=7 max_success=1000" draws other cases, and ten times as many.

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/text.h"

namespace covey::testing {

// Fails the test unless `property` holds for every case drawn.
void for_all(const std::function<void()>& property, int cases = 100);

// The rest are for use inside a property.
void require(bool holds, const std::string& otherwise);
void require_equal(const std::string& actual, const std::string& expected);

int any_int(int least, int most);
inline bool any_bool() { return any_int(0, 1) == 1; }

template <typename T>
T any_of(std::initializer_list<T> choices) {
  return choices.begin()[any_int(0, static_cast<int>(choices.size()) - 1)];
}

std::string any_bytes();
// Up to `most` of `pieces` in a row.
std::string any_text(const Strings& pieces, int most);
// `text` cut into chunks, none of them empty.
Strings any_chunks(std::string_view text);

}  // namespace covey::testing
