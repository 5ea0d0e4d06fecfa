#include "runtime/agent/credentials.h"

#include <algorithm>
#include <array>

#include "system/os/file.h"

namespace covey {
namespace {

constexpr size_t kShortestCredential = 6;
constexpr size_t kShortestRandomText = 16;

// A name that ends so holds a credential, whatever its value looks like.
constexpr auto kCredentialEndings = std::to_array<std::string_view>(
    {"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "_PASS", "_PWD", "_PAT", "_JWT",
     "APIKEY", "API_KEY", "ACCESS_KEY", "SECRET_KEY", "PRIVATE_KEY", "CREDENTIALS",
     "CONNECTION_STRING"});
// A name with such a word holds one if its value looks random: OPENAI_KEY, but not SORT_KEY.
constexpr auto kCredentialWords = std::to_array<std::string_view>(
    {"TOKEN", "SECRET", "PASSWORD", "KEY", "APIKEY", "AUTH", "CREDENTIAL", "CREDENTIALS"});
// And one with such a word only says where a credential is, or is for all to see.
constexpr auto kHarmlessWords = std::to_array<std::string_view>(
    {"FILE", "PATH", "DIR", "SOCK", "URL", "URI", "ENDPOINT", "HOST", "NAME", "ARN", "PUBLIC"});

bool looks_random(std::string_view value) {
  return value.size() >= kShortestRandomText && only_alphanumeric_or(value, "+/=_-.:~") &&
         std::ranges::any_of(value, is_digit) && std::ranges::any_of(value, is_letter);
}

// Base64 has slashes too, but no dots, and capitals.
bool reads_as_path(std::string_view value) {
  return contains(value, "/") && (contains(value, ".") || lower(value) == value);
}

// What EOS_TOKEN, MAX_TOKEN or GOOGLE_APPLICATION_CREDENTIALS may be.
bool is_plain_setting(const std::string& value) {
  return value.size() < kShortestCredential || (value.starts_with('<') && value.ends_with('>')) ||
         (value.starts_with('[') && value.ends_with(']')) ||
         (value.size() < 8 && parse_decimal(value)) || (value.starts_with('/') && exists(value));
}

bool holds_credential(std::string_view variable, const std::string& value) {
  const std::string name = replace_all(upper(variable), "-", "_");
  const Strings words = split(name, '_');
  const auto has_word = [&](std::string_view word) { return std::ranges::count(words, word) > 0; };
  const auto is_ending = [&](std::string_view ending) { return name.ends_with(ending); };
  return (std::ranges::any_of(kCredentialEndings, is_ending) ||
          (std::ranges::any_of(kCredentialWords, has_word) && looks_random(value) &&
           !reads_as_path(value) && std::ranges::none_of(kHarmlessWords, has_word))) &&
         !is_plain_setting(value);
}

// Where the `@` is that ends a user and password. People paste passwords with `/` or `@` in them.
size_t end_of_login(std::string_view rest) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  const size_t at = authority.rfind('@');
  const std::string_view host = authority.substr(at + 1);
  const size_t colon = host.starts_with('[') ? std::string_view::npos : host.find(':');
  const bool is_host = colon == std::string_view::npos || parse_integer(host.substr(colon + 1));
  return is_host ? at : rest.rfind('@');
}

void add_both_spellings(const std::string& text, Strings& found) {
  if (text.empty()) return;
  found.push_back(text);
  if (std::string decoded = percent_decoded(text); decoded != text)
    found.push_back(std::move(decoded));
}

// A variable such as PIP_EXTRA_INDEX_URL may list several.
void add_passwords_of_urls(const std::string& value, Strings& found) {
  if (!contains(value, "://")) return;
  for (const std::string& word : split(value, ' ')) {
    const RepositoryUrl url(word);
    if (url.scheme.empty()) continue;
    if (url.password.size() >= kShortestCredential) add_both_spellings(url.password, found);
    if (looks_random(url.user)) found.push_back(url.user);
  }
}

}  // namespace

Strings credentials_in_variables(const Strings& environment) {
  Strings listed;
  for (const std::string& entry : environment) {
    if (entry.starts_with(kSecretNamesEntry))
      listed = split(entry.substr(kSecretNamesEntry.size()), ' ');
  }
  Strings found;
  for (const std::string& entry : environment) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos || entry.starts_with(kSecretNamesEntry)) continue;
    const std::string value = entry.substr(equals + 1);
    const std::string name = entry.substr(0, equals);
    if (std::ranges::count(listed, name) > 0 || holds_credential(name, value))
      found.push_back(value);
    add_passwords_of_urls(value, found);
  }
  return found;
}

RepositoryUrl::RepositoryUrl(std::string_view text) {
  constexpr size_t kNone = std::string_view::npos;
  const size_t slashes = text.find("://");
  if (slashes != kNone) scheme = text.substr(0, slashes + 3);
  text.remove_prefix(scheme.size());
  const bool is_web = contains(lower(scheme), "http") || contains(lower(scheme), "ftp");
  // Without a scheme, `user:password@host/path` is a URL that lacks one.
  const size_t at = scheme.empty() ? text.substr(0, text.find('/')).find('@') : end_of_login(text);
  if (at != kNone) {
    const std::string_view login = text.substr(0, at);
    const size_t colon = login.find(':');
    const std::string_view name = login.substr(0, colon);
    if (colon != kNone) password = login.substr(colon + 1);
    if (is_web) {
      user = name;
    } else {
      place = std::string(name) + "@";
    }
    text.remove_prefix(at + 1);
  }
  const size_t end = std::min(is_web ? text.find_first_of("?#") : kNone, text.size());
  place += text.substr(0, end);
  query = text.substr(end);
}

Strings RepositoryUrl::credentials() const {
  Strings found;
  add_both_spellings(password, found);
  // Beside a password, it is mostly a word such as `oauth2`.
  if (user.size() >= (password.empty() ? kShortestCredential : kShortestRandomText))
    add_both_spellings(user, found);
  for (const std::string& pair : split(replace_all(replace_all(query, "?", "&"), "#", "&"), '&')) {
    const std::string value = pair.substr(pair.find('=') + 1);
    if (value.size() >= kShortestCredential) add_both_spellings(value, found);
  }
  return found;
}

std::string without_credentials(const std::string& url) {
  const RepositoryUrl parts(url);
  return parts.scheme + parts.place;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const auto byte =
        text.size() >= 3 && text[0] == '%' ? parse_integer(text.substr(1, 2), 16) : std::nullopt;
    decoded += byte > 0 ? static_cast<char>(byte.value_or(0)) : text[0];
    text.remove_prefix(byte > 0 ? 3 : 1);
  }
  return decoded;
}

}  // namespace covey
