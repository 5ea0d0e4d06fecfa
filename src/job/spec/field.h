#pragma once

// Typed reading of a Node. A wrong value is reported and reads as absent, so that a reader can
// carry on and the user sees every mistake at once.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enum_names.h"
#include "base/time.h"
#include "job/spec/diagnostics.h"
#include "job/spec/node.h"

namespace covey {

class Field {
 public:
  Field(const Node& node, std::string path, Diagnostics& diagnostics);

  // False for a missing key and for null.
  explicit operator bool() const { return node_ != nullptr && !node_->is_null(); }
  bool is_map() const { return node().is_map(); }
  bool is_list() const { return node().is_list(); }
  bool is_scalar() const { return node().is_scalar(); }

  const Node& node() const;
  const std::string& key() const { return key_; }
  Place place() const;
  Place key_place() const { return {key_location_, path_}; }
  Diagnostics& diagnostics() const { return *diagnostics_; }

  // Absent if this is not a map or has no such key.
  Field operator[](std::string_view key) const;
  std::vector<Field> entries() const;
  std::vector<Field> items() const;
  // A list's items, or a single value as a list of one.
  std::vector<Field> one_or_more() const;

  std::optional<std::string> text() const;
  std::optional<int> integer(int least = std::numeric_limits<int>::min(),
                             int most = std::numeric_limits<int>::max()) const;
  std::optional<bool> boolean() const;
  std::optional<Duration> duration() const;
  Strings texts() const;

  // The index of the name that this equals, in any letter case.
  std::optional<size_t> one_of(const Strings& names) const;

  template <typename Enum>
  std::optional<Enum> choice() const {
    constexpr auto kNames = names_of(Enum{});
    const auto index = one_of(Strings(kNames.begin(), kNames.end()));
    return index ? std::optional(static_cast<Enum>(*index)) : std::nullopt;
  }

  void error(std::string message, std::string hint = {}) const;
  void warning(std::string message, std::string hint = {}) const;

  // Reports "expected WHAT, found ...".
  void expected(std::string_view what, std::string hint = {}) const;

 private:
  Field child(const Node::Entry& entry) const;

  const Node* node_;
  std::string path_;
  std::string key_;
  Location key_location_;  // For an absent field, its parent's.
  Diagnostics* diagnostics_;
};

// A map with a fixed set of keys. When it goes out of scope, it reports each key that was not asked
// for, with the nearest one that was.
class Fields {
 public:
  explicit Fields(Field map, Severity for_unknown_keys = Severity::kError);
  Fields(const Fields&) = delete;
  Fields& operator=(const Fields&) = delete;
  ~Fields();

  Field operator[](std::string_view key);
  Field required(std::string_view key, std::string hint = {});

  // Knows these keys without reading them.
  void accept(std::initializer_list<std::string_view> keys);

  // The hint to give if one of `keys` turns up: for fields that belong somewhere else.
  void redirect(std::initializer_list<std::string_view> keys, const std::string& hint);

  const Field& field() const { return map_; }

 private:
  Field map_;
  Severity severity_;
  Strings known_;
  std::vector<std::pair<std::string, std::string>> redirects_;
};

}  // namespace covey
