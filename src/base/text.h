#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace covey {

using Strings = std::vector<std::string>;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_word_character(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

// True if `text` has only ASCII letters, digits and characters of `others`.
bool only_alphanumeric_or(std::string_view text, std::string_view others);

std::string lower(std::string_view text);
std::string upper(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);
bool contains(std::string_view text, std::string_view part);
std::string_view trim(std::string_view text);

// Removes and returns the longest prefix made of `characters`.
std::string_view take_while(std::string_view& text, std::string_view characters);

// What a line that is redrawn with `\r`, such as a progress bar, says in the end.
std::string_view as_last_drawn(std::string_view line);

// Keeps empty pieces. Empty text has no pieces.
Strings split(std::string_view text, char separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

template <typename Range>
std::string join(const Range& pieces, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& piece : pieces) {
    if (!first) text += separator;
    text += piece;
    first = false;
  }
  return text;
}

// The whole of `text` must be the number.
std::optional<int64_t> parse_integer(std::string_view text, int base = 10);
std::optional<double> parse_decimal(std::string_view text);

// Lower case, with a hyphen for each character that a host name cannot have.
std::string dns_label(std::string_view text);

// "1 process", "2 processes".
std::string counted(int64_t count, std::string_view noun);

// The candidate that `word` most likely misspells, if any is near.
std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates);

}  // namespace covey
