#pragma once

#include <string>
#include <string_view>

namespace covey {

// The length of the valid UTF-8 character that `text` starts with, or 0.
size_t utf8_character_size(std::string_view text);

// How many leading bytes of `text` are valid UTF-8.
size_t valid_utf8_size(std::string_view text);

size_t count_characters(std::string_view text);

// The first `count` characters.
std::string_view first_characters(std::string_view text, size_t count);

void append_utf8(std::string& text, char32_t code_point);

// A file's bytes, in UTF-8, UTF-16 or UTF-32 and with any line ending, as UTF-8 with `\n`. What is
// not valid stays invalid.
std::string normalise_text(std::string_view bytes);

enum class Colours : bool { kDrop, kKeep };

// Safe to show on a terminal: invalid bytes and control characters become U+FFFD, and escape
// sequences are removed, apart from colours if asked. Tabs stay.
std::string printable(std::string_view text, Colours colours = Colours::kDrop);

// The user's text in quotes, shortened, for use in a message.
std::string quote(std::string_view text);

}  // namespace covey
