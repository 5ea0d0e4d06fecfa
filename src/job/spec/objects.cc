#include "job/spec/objects.h"

#include "base/base64.h"
#include "base/format.h"

namespace covey {
namespace {

bool is_encoded(const Node& object, std::string_view section) {
  return section == "binaryData" || (section == "data" && object.text_at("kind") == "Secret");
}

}  // namespace

const Node* find_object(const Job& job, std::string_view kind, std::string_view name) {
  for (const Node& object : job.objects) {
    const Node* metadata = object.find("metadata");
    if (object.text_at("kind") == kind && metadata != nullptr &&
        metadata->text_at("name") == name) {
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

void add_claim(Job& job, const std::string& name, const Node& spec) {
  Node& object = job.objects.emplace_back();
  object.at("apiVersion") = Node::plain("v1");
  object.at("kind") = Node::plain("PersistentVolumeClaim");
  object.at("metadata").at("name") = Node::string(name);
  object.at("spec") = spec;
}

void blank_secret_objects(Job& job) {
  for (Node& object : job.objects) {
    if (object.text_at("kind") != "Secret") continue;
    object.erase("data");
    object.erase("stringData");
  }
}

}  // namespace covey
