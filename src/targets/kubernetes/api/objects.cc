#include "targets/kubernetes/api/objects.h"

#include <ctime>

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "base/text.h"
#include "job/spec/resources.h"
#include "system/http/message.h"

namespace covey {
namespace {

bool is_label_word(std::string_view text) {
  return !text.empty() && text.size() <= 63 && only_alphanumeric_or(text, "-_.") &&
         only_alphanumeric_or(std::string{text.front(), text.back()}, "");
}

}  // namespace

const Json& value_at(const Json& object, KeyPath path) {
  static const Json absent;
  const Json* value = &object;
  for (const std::string_view key : path) {
    const auto found = value->find(key);
    if (found == value->end()) return absent;
    value = &*found;
  }
  return *value;
}

std::string text_in(const Json& object, KeyPath path) {
  const Json& value = value_at(object, path);
  return value.is_string() ? value.get<std::string>() : "";
}

int64_t number_in(const Json& object, KeyPath path, int64_t otherwise) {
  const Json& value = value_at(object, path);
  return value.is_number() ? value.get<int64_t>() : otherwise;
}

std::optional<double> quantity_at(const Json& object, KeyPath path) {
  const Json& value = value_at(object, path);
  return value.is_number() ? value.get<double>() : parse_quantity(text_in(object, path));
}

bool has_entry(const Json& list, std::string_view key, const std::string& value) {
  return std::any_of(list.begin(), list.end(),
                     [&](const Json& entry) { return text_in(entry, {key}) == value; });
}

std::string name_in(const Json& object) { return text_in(object, {"metadata", "name"}); }
std::string uid_in(const Json& object) { return text_in(object, {"metadata", "uid"}); }

const Json& condition_in(const Json& object, std::string_view type) {
  static const Json absent;
  for (const Json& condition : value_at(object, {"status", "conditions"})) {
    if (text_in(condition, {"type"}) == type) return condition;
  }
  return absent;
}

bool has_condition(const Json& object, std::string_view type) {
  return text_in(condition_in(object, type), {"status"}) == "True";
}

Json reference_to_owner(const Json& owner) {
  return {{"apiVersion", text_in(owner, {"apiVersion"})},
          {"kind", text_in(owner, {"kind"})},
          {"name", name_in(owner)},
          {"uid", uid_in(owner)}};
}

std::string object_name(std::string_view text, size_t most) {
  constexpr size_t kHashDigits = 6;
  std::string name = dns_label(text);
  // A Service's name has to start with a letter.
  if (!is_letter(name.front())) name.insert(0, "job-");
  if (std::max(name.size(), text.size()) <= most) return name;
  name.resize(std::min(name.size(), most - kHashDigits - 1));
  return name + "-" + sha256_of(text).substr(0, kHashDigits);
}

bool is_legal_label(std::string_view key, std::string_view value) {
  const size_t slash = key.find('/');
  const std::string_view prefix = slash == std::string_view::npos ? "x" : key.substr(0, slash);
  return !prefix.empty() && prefix == lower(prefix) && only_alphanumeric_or(prefix, "-.") &&
         is_label_word(key.substr(slash + 1)) && (value.empty() || is_label_word(value));
}

std::string collection_path(std::string_view api_version, std::string_view plural,
                            std::string_view in_namespace) {
  return format("/{}/{}{}/{}", contains(api_version, "/") ? "apis" : "api", api_version,
                in_namespace.empty() ? "" : "/namespaces/" + url_encode(in_namespace), plural);
}

std::string format_api_time(Instant instant) { return format_instant(instant).substr(0, 19) + "Z"; }

std::optional<Instant> parse_api_time(std::string_view text) {
  const std::string whole(text);
  std::tm parts{};
  const char* end = strptime(whole.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (end == nullptr) return std::nullopt;
  Instant instant{std::chrono::seconds(timegm(&parts))};
  std::string_view rest = end;
  if (std::string digits(take_while(rest, ".0123456789")); digits.size() > 1) {
    digits.resize(7, '0');
    instant += Duration(parse_integer(digits.substr(1)).value_or(0));
  }
  if (rest.size() != 6) return instant;
  const std::chrono::minutes offset(parse_integer(rest.substr(1, 2)).value_or(0) * 60 +
                                    parse_integer(rest.substr(4)).value_or(0));
  return rest.front() == '-' ? instant + offset : instant - offset;
}

}  // namespace covey
