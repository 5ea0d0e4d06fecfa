#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <variant>

#include "base/json_fwd.h"
#include "base/time.h"

namespace covey {

// Bytes that are not UTF-8 become U+FFFD. `indent` of -1 gives one line.
std::string dump(const Json& value, int indent = -1);

// Adds a key known to be new. `object[key]` searches, which is quadratic over a large object.
void append(Json& object, std::string key, Json value);

// A variant whose alternatives each have a `kType` is an object with that "type".
template <typename... Alternatives>
Json tagged_json(const std::variant<Alternatives...>& value) {
  return std::visit(
      [](const auto& alternative) {
        Json object{{"type", alternative.kType}};
        if constexpr (!std::is_empty_v<std::decay_t<decltype(alternative)>>) {
          to_json(object, alternative);
        }
        return object;
      },
      value);
}

// Empty for a type that this release does not know.
template <typename Variant, size_t kIndex = 0>
std::optional<Variant> from_tagged_json(const Json& object) {
  if constexpr (kIndex == std::variant_size_v<Variant>) {
    return std::nullopt;
  } else {
    using Alternative = std::variant_alternative_t<kIndex, Variant>;
    if (object.at("type").get_ref<const std::string&>() != Alternative::kType) {
      return from_tagged_json<Variant, kIndex + 1>(object);
    }
    Alternative alternative;
    if constexpr (!std::is_empty_v<Alternative>) from_json(object, alternative);
    return Variant{std::move(alternative)};
  }
}

}  // namespace covey

// Maps a struct's members to keys. A missing key keeps the default, so formats can gain keys.
#define COVEY_JSON_READ(member) \
  if (const auto found = json.find(#member); found != json.end()) found->get_to(value.member);
#define COVEY_JSON_WRITE(member) json[#member] = value.member;
#define COVEY_JSON_MEMBERS(Type, ...)                                        \
  void to_json(::covey::Json& json, const Type& value) {                     \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(COVEY_JSON_WRITE, __VA_ARGS__)) \
  }                                                                          \
  void from_json(const ::covey::Json& json, Type& value) {                   \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(COVEY_JSON_READ, __VA_ARGS__))  \
  }

// Stores an enum that has `names_of` by its name.
#define COVEY_JSON_ENUM(Type)                                                               \
  void to_json(::covey::Json& json, const Type& value) { json = name_of(value); }           \
  void from_json(const ::covey::Json& json, Type& value) {                                  \
    value = ::covey::enum_named<Type>(json.get_ref<const std::string&>()).value_or(Type{}); \
  }

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(covey::Json& json, const std::optional<T>& value) {
    json = value ? covey::Json(*value) : covey::Json();
  }
  static void from_json(const covey::Json& json, std::optional<T>& value) {
    value = json.is_null() ? std::nullopt : std::optional<T>(json.get<T>());
  }
};

// Durations and instants are stored as whole microseconds.
template <>
struct nlohmann::adl_serializer<covey::Duration> {
  static void to_json(covey::Json& json, covey::Duration value) { json = value.count(); }
  static void from_json(const covey::Json& json, covey::Duration& value) {
    value = covey::Duration(json.get<int64_t>());
  }
};

template <>
struct nlohmann::adl_serializer<covey::Instant> {
  static void to_json(covey::Json& json, covey::Instant value) { json = value.time_since_epoch(); }
  static void from_json(const covey::Json& json, covey::Instant& value) {
    value = covey::Instant(json.get<covey::Duration>());
  }
};
