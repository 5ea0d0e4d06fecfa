#include "formats/encoding.h"

#include <algorithm>

#include "base/utf8.h"
#include "spec/limits.h"

namespace covey {
namespace {

using namespace std::string_view_literals;

struct Encoding {
  size_t unit_size = 1;
  bool big_endian = false;
};

// A spec starts with a byte order mark or with ASCII, so the zero bytes give the encoding away.
Encoding detect(std::string_view bytes) {
  if (bytes.size() < 2) return {};
  if (bytes.size() >= 4 && bytes.starts_with("\0\0"sv)) return {4, true};
  if (bytes.size() >= 4 && bytes.substr(2, 2) == "\0\0"sv) return {4, false};
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == 0) return {2, true};
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == 0) return {2, false};
  return {};
}

// A lone surrogate or a cut-off unit comes out as invalid UTF-8, which the caller reports.
std::string to_utf8(std::string_view bytes, Encoding encoding) {
  const auto take_unit = [&] {
    char32_t unit = 0;
    for (size_t i = 0; i < encoding.unit_size; ++i) {
      const size_t index = encoding.big_endian ? i : encoding.unit_size - 1 - i;
      unit = (unit << 8U) | static_cast<unsigned char>(bytes[index]);
    }
    bytes.remove_prefix(encoding.unit_size);
    return unit;
  };
  std::string text;
  while (bytes.size() >= encoding.unit_size) {
    char32_t code = take_unit();
    if (code >= 0xD800 && code < 0xDC00 && bytes.size() >= encoding.unit_size) {
      const char32_t low = take_unit();
      if (low >= 0xDC00 && low < 0xE000) code = 0x10000 + ((code - 0xD800) << 10U) + (low - 0xDC00);
    }
    append_utf8(text, code > 0x10FFFF ? 0xD800 : code);
  }
  if (!bytes.empty()) text += '\xFF';
  return text;
}

}  // namespace

Location location_at(const std::shared_ptr<const Source>& source, size_t offset) {
  const std::string_view before = std::string_view(source->text).substr(0, offset);
  return {source, static_cast<int>(std::ranges::count(before, '\n')) + 1,
          static_cast<int>(count_characters(before.substr(before.rfind('\n') + 1))) + 1};
}

std::string normalise_text(std::string_view bytes) {
  const Encoding encoding = detect(bytes);
  std::string text = encoding.unit_size == 1 ? std::string(bytes) : to_utf8(bytes, encoding);
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  if (contains(text, "\r")) text = replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\x1A')) text.pop_back();  // The end-of-file mark of DOS tools.
  return text;
}

std::shared_ptr<const Source> decode_source(std::string name, std::string_view bytes,
                                            Diagnostics& diagnostics) {
  const auto source = std::make_shared<Source>(Source{std::move(name), {}});
  if (bytes.size() > kMaxSpecBytes) {
    diagnostics.error({{source}}, "the file is larger than the limit of 4 MiB for a spec");
    return nullptr;
  }
  const std::string& text = source->text = normalise_text(bytes);
  if (const size_t valid = valid_utf8_size(text); valid < text.size()) {
    diagnostics.error({location_at(source, valid)}, "this is not UTF-8 or UTF-16 text",
                      "save the file as UTF-8");
    return nullptr;
  }
  return source;
}

}  // namespace covey
