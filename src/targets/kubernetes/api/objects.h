#pragma once

// Reading and naming Kubernetes objects. A field that is missing, or of another type, reads as
// empty.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "base/time.h"

namespace covey {

using KeyPath = std::initializer_list<std::string_view>;

const Json& value_at(const Json& object, KeyPath path);
std::string text_in(const Json& object, KeyPath path);
int64_t number_in(const Json& object, KeyPath path, int64_t otherwise = 0);
// A number, or text like "500m" and "2Gi".
std::optional<double> quantity_at(const Json& object, KeyPath path);

// Whether an object in the list has this text under `key`.
bool has_entry(const Json& list, std::string_view key, const std::string& value);

std::string name_in(const Json& object);
std::string uid_in(const Json& object);

// The entry of `status.conditions` with this type, or null.
const Json& condition_in(const Json& object, std::string_view type);
bool has_condition(const Json& object, std::string_view type);

// An entry for another object's `ownerReferences`.
Json reference_to_owner(const Json& owner);

// A DNS label of at most `most` characters. One that has to be cut ends in a hash of the whole.
std::string object_name(std::string_view text, size_t most = 63);

// Whether the API server takes this as a label.
bool is_legal_label(std::string_view key, std::string_view value);

// "/api/v1/namespaces/NAMESPACE/pods". An empty namespace means all of them, or none.
std::string collection_path(std::string_view api_version, std::string_view plural,
                            std::string_view in_namespace);

// To the second, as the API writes times.
std::string format_api_time(Instant instant);
std::optional<Instant> parse_api_time(std::string_view text);

}  // namespace covey
