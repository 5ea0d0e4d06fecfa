#include "base/utf8.h"

#include <algorithm>
#include <boost/endian/buffers.hpp>
#include <boost/locale/utf.hpp>

#include "base/text.h"

namespace covey {
namespace {

using namespace std::string_view_literals;
using Utf8 = boost::locale::utf::utf_traits<char>;

constexpr char kEscape = '\x1b';

unsigned byte_at(std::string_view text, size_t index) {
  return index < text.size() ? static_cast<unsigned char>(text[index]) : 0;
}

template <typename Unit, boost::endian::order kOrder>
std::string to_utf8(std::string_view bytes) {
  std::basic_string<Unit> units;
  for (; bytes.size() >= sizeof(Unit); bytes.remove_prefix(sizeof(Unit))) {
    units += boost::endian::endian_load<Unit, sizeof(Unit), kOrder>(
        reinterpret_cast<const unsigned char*>(bytes.data()));
  }
  std::string text;
  for (auto next = units.begin(); next != units.end();) {
    const auto code = boost::locale::utf::utf_traits<Unit>::decode(next, units.end());
    if (!boost::locale::utf::is_valid_codepoint(code)) return text + "\xFF";
    append_utf8(text, code);
  }
  return bytes.empty() ? text : text + "\xFF";
}

// YAML's rule: a file starts with a byte order mark or with ASCII.
std::string to_utf8(std::string_view bytes) {
  using enum boost::endian::order;
  if (bytes.size() < 2) return std::string(bytes);
  if (bytes.starts_with("\0\0"sv)) return to_utf8<char32_t, big>(bytes);
  if (bytes.substr(2, 2) == "\0\0"sv) return to_utf8<char32_t, little>(bytes);
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == 0) return to_utf8<char16_t, big>(bytes);
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == 0) return to_utf8<char16_t, little>(bytes);
  return std::string(bytes);
}

// The length of the `ESC [ parameters letter` sequence that `text` starts with, or 0.
size_t control_sequence_size(std::string_view text) {
  if (text.size() < 3 || text[0] != kEscape || text[1] != '[') return 0;
  size_t end = 2;
  while (byte_at(text, end) >= 0x20 && byte_at(text, end) < 0x40) ++end;
  return byte_at(text, end) >= 0x40 && byte_at(text, end) < 0x7F ? end + 1 : 0;
}

}  // namespace

size_t utf8_character_size(std::string_view text) {
  const char* next = text.begin();
  const bool is_valid = boost::locale::utf::is_valid_codepoint(Utf8::decode(next, text.end()));
  return is_valid ? static_cast<size_t>(next - text.begin()) : 0;
}

size_t valid_utf8_size(std::string_view text) {
  size_t at = 0;
  while (const size_t size = utf8_character_size(text.substr(at))) at += size;
  return at;
}

size_t count_characters(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, Utf8::is_lead));
}

std::string_view first_characters(std::string_view text, size_t count) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (Utf8::is_lead(text[at]) && count-- == 0) return text.substr(0, at);
  }
  return text;
}

void append_utf8(std::string& text, char32_t code_point) {
  Utf8::encode(code_point, std::back_inserter(text));
}

std::string normalise_text(std::string_view bytes) {
  std::string text = to_utf8(bytes);
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  if (contains(text, "\r")) text = replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\x1A')) text.pop_back();  // The end-of-file mark of DOS tools.
  return text;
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

std::string quote(std::string_view text) {
  const std::string_view shown = first_characters(text, 100);
  return "'" + printable(replace_all(shown, "\n", "\\n")) + (shown == text ? "'" : "...'");
}

}  // namespace covey
