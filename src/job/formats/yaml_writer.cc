#include "job/formats/yaml_writer.h"

#include <yaml.h>

#include <algorithm>
#include <stdexcept>

#include "base/json.h"
#include "base/utf8.h"
#include "job/spec/node.h"

namespace covey {
namespace {

constexpr size_t kLongestFlow = 72;

// Generous, since readers differ on dates, sexagesimals and the like.
bool needs_quotes(std::string_view text) {
  const bool numeric =
      text.find_first_not_of("0123456789+-._:eExXoOabcdefABCDEF") == std::string_view::npos &&
      text.find_first_of("0123456789.") < 2;
  const bool dated = text.size() >= 10 && is_digit(text[0]) && text[4] == '-' && text[7] == '-';
  return text.empty() || numeric || dated || yaml_boolean(text) || text == "~" || text == "<<" ||
         text == "=" || equal_ignoring_case(text, "null") || equal_ignoring_case(text, ".inf") ||
         equal_ignoring_case(text, ".nan");
}

// Short lists, and short maps of numbers and words, go on one line.
bool fits_a_line(const Json& value) {
  const bool simple = std::ranges::all_of(value, [&](const Json& item) {
    if (!item.is_string()) return !item.is_structured() || item.empty();
    const auto& text = item.get_ref<const std::string&>();
    return !contains(text, "\n") && (value.is_array() || only_alphanumeric_or(text, "-_./"));
  });
  return simple && value.size() <= kLongestFlow && dump(value).size() <= kLongestFlow;
}

class Emitter {
 public:
  Emitter() {
    if (yaml_emitter_initialize(&emitter_) == 0) throw std::bad_alloc();
    yaml_emitter_set_output(
        &emitter_,
        [](void* text, unsigned char* bytes, size_t size) {
          static_cast<std::string*>(text)->append(reinterpret_cast<char*>(bytes), size);
          return 1;
        },
        &text_);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
  }
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter() { yaml_emitter_delete(&emitter_); }

  std::string write(const Json& document) {
    emit(yaml_stream_start_event_initialize(&event_, YAML_UTF8_ENCODING));
    emit(yaml_document_start_event_initialize(&event_, nullptr, nullptr, nullptr, 1));
    write_value(document, 0);
    emit(yaml_document_end_event_initialize(&event_, 1));
    emit(yaml_stream_end_event_initialize(&event_));
    return text_;
  }

 private:
  void emit(int initialised) {
    if (initialised == 0 || yaml_emitter_emit(&emitter_, &event_) == 0)
      throw std::runtime_error("cannot write YAML");
  }

  void write_scalar(std::string text, yaml_scalar_style_t style) {
    emit(yaml_scalar_event_initialize(&event_, nullptr, nullptr,
                                      reinterpret_cast<yaml_char_t*>(text.data()),
                                      static_cast<int>(text.size()), 1, 1, style));
  }

  void write_text(const std::string& text) {
    yaml_scalar_style_t style =
        needs_quotes(text) ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE;
    if (contains(text, "\n")) {
      // libyaml cannot read back a block whose first line starts with a tab.
      const bool blank_start = trim(text.substr(0, 1)).empty();
      style = blank_start ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_LITERAL_SCALAR_STYLE;
    }
    write_scalar(valid_utf8_size(text) == text.size() ? text : printable(text), style);
  }

  void write_value(const Json& value, int depth) {
    if (value.is_string()) {
      write_text(value.get_ref<const std::string&>());
    } else if (value.is_array()) {
      emit(yaml_sequence_start_event_initialize(
          &event_, nullptr, nullptr, 1,
          fits_a_line(value) ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE));
      for (const Json& item : value) write_value(item, depth + 1);
      emit(yaml_sequence_end_event_initialize(&event_));
    } else if (value.is_object()) {
      const bool flow = depth > 0 && fits_a_line(value);
      emit(yaml_mapping_start_event_initialize(
          &event_, nullptr, nullptr, 1, flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE));
      for (const auto& [key, item] : value.items()) {
        write_text(key);
        write_value(item, depth + 1);
      }
      emit(yaml_mapping_end_event_initialize(&event_));
    } else {
      write_scalar(dump(value), YAML_PLAIN_SCALAR_STYLE);
    }
  }

  yaml_emitter_t emitter_{};
  yaml_event_t event_{};
  std::string text_;
};

}  // namespace

std::string write_yaml(const Json& value) { return Emitter().write(value); }

}  // namespace covey
