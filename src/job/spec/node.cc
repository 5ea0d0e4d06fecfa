#include "job/spec/node.h"

#include <algorithm>
#include <utility>

#include "base/json.h"

namespace covey {

Node Node::string(std::string text, Location location) {
  Node node = plain(std::move(text), std::move(location));
  node.quoted = true;
  return node;
}

Node Node::plain(std::string text, Location location) {
  return {.kind = Kind::kScalar, .text = std::move(text), .location = std::move(location)};
}

Node Node::list(Location location) {
  return {.kind = Kind::kList, .location = std::move(location)};
}

Node Node::map(Location location) { return {.kind = Kind::kMap, .location = std::move(location)}; }

const Node* Node::find(std::string_view key) const {
  const auto entry = std::ranges::find(entries, key, &Entry::key);
  return entry == entries.end() ? nullptr : &entry->value;
}

Node* Node::find(std::string_view key) {
  const auto entry = std::ranges::find(entries, key, &Entry::key);
  return entry == entries.end() ? nullptr : &entry->value;
}

std::string Node::text_at(std::string_view key) const {
  const Node* value = find(key);
  return value != nullptr && value->is_scalar() ? value->text : "";
}

Node& Node::at(std::string_view key) {
  if (!is_map()) *this = map(location);
  if (Node* value = find(key)) return *value;
  entries.push_back({std::string(key), location, {.location = location}});
  return entries.back().value;
}

void Node::erase(std::string_view key) {
  std::erase_if(entries, [&](const Entry& entry) { return entry.key == key; });
}

void Node::prune() {
  for (Entry& entry : entries) entry.value.prune();
  std::erase_if(entries, [](const Entry& entry) { return entry.value.is_blank(); });
}

std::optional<bool> yaml_boolean(std::string_view text) {
  for (const std::string_view word : {"true", "yes", "on", "y"}) {
    if (equal_ignoring_case(text, word)) return true;
  }
  for (const std::string_view word : {"false", "no", "off", "n"}) {
    if (equal_ignoring_case(text, word)) return false;
  }
  return std::nullopt;
}

std::optional<int64_t> yaml_integer(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text.empty() || !is_digit(text.front())) return std::nullopt;
  std::string digits = replace_all(text, "_", "");
  int base = digits.starts_with('0') ? 8 : 10;
  for (const auto& [prefix, radix] : {std::pair{"0x", 16}, {"0o", 8}, {"0b", 2}}) {
    if (!text.starts_with(prefix)) continue;
    digits.erase(0, 2);
    base = radix;
  }
  const auto value = parse_integer(digits, base);
  if (!value || *value < 0) return std::nullopt;
  return negative ? -*value : *value;
}

std::optional<double> yaml_decimal(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  return parse_decimal(text);
}

Json node_to_json(const Node& node) {
  if (node.is_list()) {
    Json array = Json::array();
    for (const Node& item : node.items) array.push_back(node_to_json(item));
    return array;
  }
  if (node.is_map()) {
    Json object = Json::object();
    for (const Node::Entry& entry : node.entries) {
      append(object, entry.key, node_to_json(entry.value));
    }
    return object;
  }
  if (node.is_null()) return nullptr;
  if (!node.quoted) {
    if (const auto value = yaml_boolean(node.text)) return *value;
    if (const auto value = yaml_integer(node.text)) return *value;
    // `1.10` stays text: as a number it would lose a digit.
    if (const auto value = yaml_decimal(node.text); value && dump(*value) == node.text)
      return *value;
  }
  return node.text;
}

Node node_from_json(const Json& value, const Location& location) {
  if (value.is_array()) {
    Node list = Node::list(location);
    for (const Json& item : value) list.items.push_back(node_from_json(item, location));
    return list;
  }
  if (value.is_object()) {
    Node map = Node::map(location);
    for (const auto& [key, item] : value.items()) {
      map.entries.push_back({key, location, node_from_json(item, location)});
    }
    return map;
  }
  if (value.is_null()) return {.location = location};
  if (value.is_string()) return Node::string(value.get<std::string>(), location);
  return Node::plain(dump(value), location);
}

}  // namespace covey
