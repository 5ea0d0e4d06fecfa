#include "system/http/url.h"

#include "base/text.h"
#include "system/http/message.h"

namespace covey {

std::optional<Url> parse_url(std::string_view text) {
  const size_t mark = text.find("://");
  const std::string scheme = lower(text.substr(0, mark));
  if (mark == std::string_view::npos || (scheme != "http" && scheme != "https"))
    return std::nullopt;
  text.remove_prefix(mark + 3);
  std::string authority(text.substr(0, text.find('/')));
  Url url{.uses_tls = scheme == "https", .path = std::string(text.substr(authority.size()))};
  url.path.erase(url.path.find_last_not_of('/') + 1);
  if (const size_t at = authority.rfind('@'); at != std::string::npos) {
    url.user = url_decode(authority.substr(0, at));
    authority.erase(0, at + 1);
  }
  auto address = parse_host_port(authority);
  if (!address) address = parse_host_port(authority + (url.uses_tls ? ":443" : ":80"));
  if (!address || address->host.empty() || !only_alphanumeric_or(url.path, "/-._~%:"))
    return std::nullopt;
  url.address = *address;
  return url;
}

}  // namespace covey
