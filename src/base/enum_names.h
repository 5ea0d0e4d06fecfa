#pragma once

// An enum gets names from an overload `names_of(Enum)` that lists them in declaration order.

#include <array>
#include <optional>
#include <string_view>

#include "base/text.h"

namespace covey {

template <typename... Names>
constexpr auto enum_names(Names... names) {
  return std::array{std::string_view(names)...};
}

template <typename Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value).at(static_cast<size_t>(value));
}

template <typename Enum>
std::optional<Enum> enum_named(std::string_view name) {
  constexpr auto kNames = names_of(Enum{});
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (equal_ignoring_case(kNames[i], name)) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace covey
