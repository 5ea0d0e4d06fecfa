#include "job/formats/volcano/patch.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "job/spec/commands.h"

namespace covey {
namespace {

// A list whose items are matched one by one. Any other list is replaced.
struct PatchedList {
  std::string_view name;
  std::string_view key;
  bool merges_items = false;
};
constexpr auto kPatchedLists = std::to_array<PatchedList>({{"tasks", "name", true},
                                                           {"containers", "name", true},
                                                           {"initContainers", "name", true},
                                                           {"volumes", "name"},
                                                           {"env", "name"},
                                                           {"volumeMounts", "mountPath"},
                                                           {"ports", "containerPort"},
                                                           {"tolerations", "key"},
                                                           {"hostAliases", "ip"}});

bool is_patched_whole(std::string_view key) {
  return is_among(key, {"affinity", "securityContext", "networkTopology", "livenessProbe",
                        "readinessProbe", "startupProbe"});
}

std::string identity_in(const PatchedList& rule, const Node& item) {
  // A job's own volumes have no name.
  const bool is_jobs_volume = rule.name == "volumes" && item.find("mountPath") != nullptr;
  return item.text_at(is_jobs_volume ? "mountPath" : rule.key);
}

void patch_list(const PatchedList& rule, std::vector<Node>& items,
                const std::vector<Node>& patches) {
  std::unordered_map<std::string, size_t> positions;
  for (size_t i = 0; i < items.size(); ++i) positions.emplace(identity_in(rule, items[i]), i);
  for (size_t i = 0; i < patches.size(); ++i) {
    const std::string identity = identity_in(rule, patches[i]);
    const auto found = positions.find(identity);
    size_t position = found != positions.end() ? found->second : items.size();
    // A task needs no name, and is then known by its position.
    if (identity.empty() && rule.name == "tasks") position = i;
    if (position >= items.size()) {
      items.push_back(patches[i]);
    } else if (rule.merges_items) {
      patch_volcano_spec(items[position], patches[i]);
    } else {
      items[position] = patches[i];
    }
  }
}

}  // namespace

void patch_volcano_spec(Node& spec, const Node& patch) {
  for (const auto& [key, key_location, value] : patch.entries) {
    if (value.is_null()) continue;
    Node& old = spec.at(key);
    const auto* const rule = std::ranges::find(kPatchedLists, key, &PatchedList::name);
    // The plugin `env` has a list too, of words.
    const bool has_objects =
        !value.items.empty() && std::ranges::all_of(value.items, &Node::is_map);
    if (old.is_map() && value.is_map() && !is_patched_whole(key)) {
      patch_volcano_spec(old, value);
    } else if (old.is_list() && has_objects && rule != kPatchedLists.end()) {
      patch_list(*rule, old.items, value.items);
    } else {
      old = value;
      std::ranges::find(spec.entries, key, &Node::Entry::key)->key_location = key_location;
    }
  }
}

}  // namespace covey
