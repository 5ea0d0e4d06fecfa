#include "job/formats/patch.h"

#include "base/json.h"
#include "job/formats/covey_reader.h"
#include "job/formats/covey_writer.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

// JSON leaves characters as they are that YAML refuses, or takes for line breaks.
std::string yaml_string(const std::string& text) {
  std::string quoted = dump(text);
  quoted = replace_all(quoted, "\x7f", "\\x7f");
  quoted = replace_all(quoted, "\u2028", "\\L");
  quoted = replace_all(quoted, "\u2029", "\\P");
  return replace_all(quoted, "\u0085", "\\N");
}

}  // namespace

Json merge_patch_between(const Json& before, const Json& after) {
  const Json absent;
  Json patch = Json::object();
  for (const auto& [key, value] : after.items()) {
    const auto found = before.find(key);
    const Json& old = found != before.end() ? *found : absent;
    if (old.is_object() && value.is_object()) {
      if (Json inner = merge_patch_between(old, value); !inner.empty()) patch[key] = inner;
    } else if (old != value) {
      patch[key] = value;
    }
  }
  if (!before.is_object()) return patch;
  for (const auto& entry : before.items()) {
    if (!after.contains(entry.key())) patch[entry.key()] = nullptr;
  }
  return patch;
}

std::string patch_between(const Json& before, const Json& after) {
  return dump(merge_patch_between(before, after));
}

void apply_patch(Job& job, const std::string& patch, Diagnostics& diagnostics) {
  if (patch.empty() || patch == "{}") return;
  bool is_too_deep = false;
  const auto within_limit = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    is_too_deep = is_too_deep || depth > static_cast<int>(kMaxNesting);
    return !is_too_deep;
  };
  const Json changes =
      patch.size() <= kMaxSpecBytes ? Json::parse(patch, within_limit, false) : Json();
  if (!changes.is_object() || is_too_deep) {
    diagnostics.error({{}, "patches"}, "expected the text of a JSON object");
    return;
  }
  Json written = write_covey(job);
  written.merge_patch(changes);
  job = read_covey(node_from_json(written), {}, diagnostics);
}

std::string flow_text(const Node& node) {
  Strings parts;
  for (const Node& item : node.items)
    parts.push_back(item.is_null() && item.text.empty() ? "null" : flow_text(item));
  for (const Node::Entry& entry : node.entries)
    parts.push_back(yaml_string(entry.key) + ": " + flow_text(entry.value));
  if (node.is_list()) return "[" + join(parts, ", ") + "]";
  if (node.is_map()) return "{" + join(parts, ", ") + "}";
  if (node.is_null()) return node.text;
  const bool is_typed = !node.quoted && !node_to_json(node).is_string();
  return is_typed ? node.text : yaml_string(node.text);
}

}  // namespace covey
