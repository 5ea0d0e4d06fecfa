#include "base/utf8.h"

#include <algorithm>

namespace covey {
namespace {

constexpr char kEscape = '\x1b';

unsigned byte_at(std::string_view text, size_t index) {
  return index < text.size() ? static_cast<unsigned char>(text[index]) : 0;
}

bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80; }

// The length of the `ESC [ parameters letter` sequence that `text` starts with, or 0.
size_t control_sequence_size(std::string_view text) {
  if (text.size() < 3 || text[0] != kEscape || text[1] != '[') return 0;
  size_t end = 2;
  while (byte_at(text, end) >= 0x20 && byte_at(text, end) < 0x40) ++end;
  return byte_at(text, end) >= 0x40 && byte_at(text, end) < 0x7F ? end + 1 : 0;
}

}  // namespace

size_t utf8_character_size(std::string_view text) {
  if (text.empty()) return 0;
  const unsigned lead = byte_at(text, 0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t size = 2U + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  if (text.size() < size || !std::ranges::all_of(text.substr(1, size - 1), is_continuation)) {
    return 0;
  }
  const unsigned second = byte_at(text, 1);
  const bool overlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool unassignable = (lead == 0xED && second > 0x9F) || (lead == 0xF4 && second > 0x8F);
  return overlong || unassignable ? 0 : size;
}

size_t valid_utf8_size(std::string_view text) {
  size_t at = 0;
  while (const size_t size = utf8_character_size(text.substr(at))) at += size;
  return at;
}

size_t count_characters(std::string_view text) {
  return text.size() - static_cast<size_t>(std::ranges::count_if(text, is_continuation));
}

std::string_view first_characters(std::string_view text, size_t count) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (!is_continuation(text[at]) && count-- == 0) return text.substr(0, at);
  }
  return text;
}

void append_utf8(std::string& text, char32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  const unsigned trailing = 1U + (code_point >= 0x800 ? 1 : 0) + (code_point >= 0x10000 ? 1 : 0);
  text += static_cast<char>((0xFF80U >> trailing) | (code_point >> (6 * trailing)));
  for (unsigned i = trailing; i-- > 0;) {
    text += static_cast<char>(0x80U | ((code_point >> (6 * i)) & 0x3FU));
  }
}

std::string printable(std::string_view text, Colours colours) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    if (const size_t size = control_sequence_size(text)) {
      if (colours == Colours::kKeep && text[size - 1] == 'm') result += text.substr(0, size);
      text.remove_prefix(size);
      continue;
    }
    const size_t size = utf8_character_size(text);
    const unsigned lead = byte_at(text, 0);
    const bool control =
        (lead < 0x20 && lead != '\t') || lead == 0x7F || (lead == 0xC2 && byte_at(text, 1) < 0xA0);
    result += size == 0 || control ? "\uFFFD" : text.substr(0, size);
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return result;
}

}  // namespace covey
