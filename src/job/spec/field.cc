#include "job/spec/field.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/format.h"

namespace covey {
namespace {

std::string describe(const Node& node) {
  if (node.is_map()) return "a map";
  if (node.is_list()) return "a list";
  return node.is_null() ? "nothing" : quote(node.text);
}

// People write counts as `2`, `"2"`, `02` and, from spreadsheets and JSON encoders, `2.0`.
std::optional<double> whole_number(std::string_view text) {
  const auto value = yaml_decimal(replace_all(trim(text), "_", ""));
  return value && *value == std::floor(*value) ? value : std::nullopt;
}

}  // namespace

Field::Field(const Node& node, std::string path, Diagnostics& diagnostics)
    : node_(&node),
      path_(std::move(path)),
      key_location_(node.location),
      diagnostics_(&diagnostics) {}

const Node& Field::node() const {
  static const Node absent;
  return node_ != nullptr ? *node_ : absent;
}

Place Field::place() const { return {is_scalar() ? node_->location : key_location_, path_}; }

Field Field::child(const Node::Entry& entry) const {
  Field field(entry.value, path_.empty() ? entry.key : path_ + "." + entry.key, *diagnostics_);
  field.key_ = entry.key;
  field.key_location_ = entry.key_location;
  return field;
}

Field Field::operator[](std::string_view key) const {
  const auto entry = std::ranges::find(node().entries, key, &Node::Entry::key);
  if (entry != node().entries.end()) return child(*entry);
  const Node::Entry missing{std::string(key), key_location_, {}};
  Field field = child(missing);
  field.node_ = nullptr;
  return field;
}

std::vector<Field> Field::entries() const {
  if (*this && !is_map()) expected("a map");
  std::vector<Field> fields;
  for (const Node::Entry& entry : node().entries) fields.push_back(child(entry));
  return fields;
}

std::vector<Field> Field::items() const {
  if (*this && !is_list()) expected("a list");
  std::vector<Field> fields;
  for (const Node& item : node().items) {
    fields.emplace_back(item, format("{}[{}]", path_, fields.size()), *diagnostics_);
  }
  return fields;
}

std::vector<Field> Field::one_or_more() const {
  return *this && !is_list() ? std::vector{*this} : items();
}

std::optional<std::string> Field::text() const {
  if (!*this) return std::nullopt;
  if (!is_scalar()) {
    expected("text", is_map() ? "put text that contains ': ' or starts with '{' in quotes" : "");
    return std::nullopt;
  }
  if (node_->text.find('\0') != std::string::npos) {
    error("contains a NUL character, which no program can be given");
    return std::nullopt;
  }
  return node_->text;
}

std::optional<int> Field::integer(int least, int most) const {
  if (!*this) return std::nullopt;
  const auto value = whole_number(node_->text);
  if (!value) {
    expected("a whole number");
  } else if (*value < least) {
    error(format("must be at least {}, found {}", least, describe(*node_)));
  } else if (*value > most) {
    error(format("must be at most {}, found {}", most, describe(*node_)));
  } else {
    return static_cast<int>(*value);
  }
  return std::nullopt;
}

std::optional<bool> Field::boolean() const {
  if (!*this) return std::nullopt;
  const auto value = yaml_boolean(trim(node_->text));
  if (!value) expected("true or false");
  return value;
}

std::optional<Duration> Field::duration() const {
  if (!*this) return std::nullopt;
  const auto value = parse_duration(node_->text);
  if (!value) expected("a duration", "write it like 90, 90s, 1h30m or 2d");
  return value;
}

Strings Field::texts() const {
  Strings result;
  for (const Field& item : one_or_more()) {
    // In a list of arguments, `~` and `null` are what they look like.
    result.push_back(item ? item.text().value_or("") : item.node().text);
  }
  return result;
}

std::optional<size_t> Field::one_of(const Strings& names) const {
  const auto word = text();
  if (!word) return std::nullopt;
  for (size_t i = 0; i < names.size(); ++i) {
    if (equal_ignoring_case(names[i], trim(*word))) return i;
  }
  error("unknown value " + quote(*word), suggest(*word, names));
  return std::nullopt;
}

void Field::error(std::string message, std::string hint) const {
  diagnostics_->error(place(), std::move(message), std::move(hint));
}

void Field::warning(std::string message, std::string hint) const {
  diagnostics_->warning(place(), std::move(message), std::move(hint));
}

void Field::expected(std::string_view what, std::string hint) const {
  // An unknown parameter was reported already, and leaves its placeholder behind.
  if (contains(node().text, "${{") && diagnostics_->has_error_at(path_)) return;
  if (node().text.starts_with('$') && !node().text.starts_with("${{")) {
    hint = "this is a placeholder: export the variable, and pass --envsubst";
  }
  error(format("expected {}, found {}", what, describe(node())), std::move(hint));
}

Fields::Fields(Field map, Severity for_unknown_keys)
    : map_(std::move(map)), severity_(for_unknown_keys) {
  if (map_ && !map_.is_map()) map_.expected("a map");
}

Fields::~Fields() {
  if (!map_.is_map()) return;
  for (const Field& entry : map_.entries()) {
    if (std::ranges::find(known_, entry.key()) != known_.end()) continue;
    std::string hint;
    for (const auto& [key, advice] : redirects_) {
      if (key == entry.key()) hint = advice;
    }
    if (contains(entry.key(), ":")) hint = "put a space after the colon";
    if (hint.empty() && !map_.diagnostics().full()) hint = suggest(entry.key(), known_);
    map_.diagnostics().add(
        {severity_, entry.key_place(),
         severity_ == Severity::kError ? "unknown field" : "unknown field, which has no effect",
         hint});
  }
}

Field Fields::operator[](std::string_view key) {
  accept({key});
  return map_[key];
}

Field Fields::required(std::string_view key, std::string hint) {
  Field field = (*this)[key];
  if (!field && (!map_ || map_.is_map())) field.error("is required", std::move(hint));
  return field;
}

void Fields::accept(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (std::ranges::find(known_, key) == known_.end()) known_.emplace_back(key);
  }
}

void Fields::redirect(std::initializer_list<std::string_view> keys, const std::string& hint) {
  for (const std::string_view key : keys) redirects_.emplace_back(key, hint);
}

}  // namespace covey
