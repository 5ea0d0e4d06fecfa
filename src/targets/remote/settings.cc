#include "targets/remote/settings.h"

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "runtime/protocol/link_messages.h"
#include "system/http/tcp.h"

namespace covey {

COVEY_JSON_MEMBERS(SshSettings, options, directory, executable, lost_after)

Duration SshSettings::beat() const { return lost_after / kBeatsUntilLost; }

Strings read_ssh_options(const Field& field) {
  Strings words;
  for (const Field& item : field.one_or_more()) {
    const std::string& word = words.emplace_back(item.text().value_or(""));
    const bool is_value = words.size() > 1 && words[words.size() - 2].starts_with('-');
    if (word.size() > 2 && word.starts_with('-') && word[2] == ' ') {
      item.expected("one word of ssh's options", "write them like [-p, 2222]");
    } else if (!word.starts_with('-') && !is_value) {
      item.expected("an option of ssh", "write them like [-o, Port=2222]");
    }
  }
  return words;
}

std::string read_far_path(const Field& field) {
  std::string path = field.text().value_or("-");
  if (path.starts_with("~/")) path.erase(0, 2);
  if (path.empty() || path.starts_with('~') || path.starts_with('$') || contains(path, "\n"))
    field.expected("a path, like /data/covey or ~/covey");
  return path;
}

std::string objection_to_host(std::string_view name) {
  constexpr size_t kLongestName = 255;
  // A ProxyCommand would hand anything else to a shell.
  const bool is_plain = only_alphanumeric_or(name, ".-_@:[]%+/") && !contains(name, "@-");
  if (is_plain && !name.empty() && !name.starts_with('-') && name.size() <= kLongestName) return {};
  return format("expected a host, like box1, ml@box1 or box1:2222, found {}", quote(name));
}

Strings destination_of(const std::string& host) {
  const size_t name = host.rfind('@') + 1;
  const std::optional<HostPort> address = parse_host_port(host.substr(name));
  if (!address || host.starts_with("ssh://")) return {"--", host};
  return {"-p", std::to_string(address->port), "--", host.substr(0, name) + address->host};
}

}  // namespace covey
