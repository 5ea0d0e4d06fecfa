#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "job/spec/diagnostics.h"

namespace covey {

// A YAML or JSON value that remembers where it was written. Scalars stay as typed: whoever reads
// a field decides whether `007` is a number or text.
struct Node {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };
  struct Entry;

  Kind kind = Kind::kNull;
  bool quoted = false;  // Written in a way that makes it a string whatever it looks like.
  std::string text;
  std::vector<Node> items;
  std::vector<Entry> entries;
  Location location;

  static Node string(std::string text, Location location = {});
  static Node plain(std::string text, Location location = {});
  static Node list(Location location = {});
  static Node map(Location location = {});

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind == Kind::kScalar; }
  bool is_list() const { return kind == Kind::kList; }
  bool is_map() const { return kind == Kind::kMap; }

  bool is_blank() const { return !is_scalar() && items.empty() && entries.empty(); }

  const Node* find(std::string_view key) const;
  Node* find(std::string_view key);
  // Empty unless the key has a scalar.
  std::string text_at(std::string_view key) const;

  // The value of `key`, added as null if absent. Anything but a map becomes an empty map first.
  Node& at(std::string_view key);
  void erase(std::string_view key);

  // Removes blank values from this map and the maps directly within. Lists are left alone.
  void prune();
};

struct Node::Entry {
  std::string key;
  Location key_location;
  Node value;
};

// YAML 1.1, as Kubernetes reads it: `yes` is true and `0400` is octal.
std::optional<bool> yaml_boolean(std::string_view text);
std::optional<int64_t> yaml_integer(std::string_view text);
std::optional<double> yaml_decimal(std::string_view text);

// Unquoted scalars get the types above.
Json node_to_json(const Node& node);
Node node_from_json(const Json& value, const Location& location = {});

}  // namespace covey
