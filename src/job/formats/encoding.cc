#include "job/formats/encoding.h"

#include <algorithm>

#include "base/utf8.h"
#include "job/spec/limits.h"

namespace covey {

Location location_at(const std::shared_ptr<const Source>& source, size_t offset) {
  const std::string_view before = std::string_view(source->text).substr(0, offset);
  return {source, static_cast<int>(std::ranges::count(before, '\n')) + 1,
          static_cast<int>(count_characters(before.substr(before.rfind('\n') + 1))) + 1};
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
