#include "spec/objects.h"

#include "base/format.h"

namespace covey {
namespace {

std::string text_at(const Node* map, std::string_view key) {
  const Node* value = map != nullptr ? map->find(key) : nullptr;
  return value != nullptr ? value->text : "";
}

std::optional<std::string> decode_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  size_t bits = 0;
  unsigned count = 0;
  for (const char c : text) {
    if (c == '=' || c == '\n' || c == ' ') continue;
    const size_t digit = kDigits.find(c);
    if (digit == std::string_view::npos) return std::nullopt;
    bits = (bits << 6U) | digit;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

bool is_encoded(const Node& object, std::string_view section) {
  return section == "binaryData" || (section == "data" && text_at(&object, "kind") == "Secret");
}

}  // namespace

const Node* find_object(const Job& job, std::string_view kind, std::string_view name) {
  for (const Node& object : job.objects) {
    if (text_at(&object, "kind") == kind && text_at(object.find("metadata"), "name") == name) {
      return &object;
    }
  }
  return nullptr;
}

std::optional<ObjectData> object_data(const Job& job, std::string_view kind,
                                      std::string_view name) {
  const Node* object = find_object(job, kind, name);
  if (object == nullptr) return std::nullopt;
  ObjectData data;
  for (const char* section : {"data", "binaryData", "stringData"}) {
    const Node* values = object->find(section);
    if (values == nullptr) continue;
    for (const Node::Entry& entry : values->entries) {
      const std::string& text = entry.value.text;
      data[entry.key] = is_encoded(*object, section) ? decode_base64(text).value_or("") : text;
    }
  }
  return data;
}

void check_objects(const Job& job, Diagnostics& diagnostics) {
  for (const Node& object : job.objects) {
    for (const Node::Entry& section : object.entries) {
      if (!is_encoded(object, section.key)) continue;
      for (const Node::Entry& entry : section.value.entries) {
        if (decode_base64(entry.value.text)) continue;
        // Without a line of its own, the message shows no excerpt.
        diagnostics.error({{entry.key_location.source}, section.key + "." + entry.key},
                          format("the value on line {} is not base64", entry.key_location.line),
                          "encode it, or put it under `stringData`");
      }
    }
  }
}

void blank_secret_objects(Job& job) {
  for (Node& object : job.objects) {
    if (text_at(&object, "kind") != "Secret") continue;
    object.erase("data");
    object.erase("stringData");
  }
}

}  // namespace covey
