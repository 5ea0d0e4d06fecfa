#include "job/spec/pod_marks.h"

#include "base/format.h"
#include "job/spec/expansion.h"

namespace covey {
namespace {

constexpr const char* kReplicaReference = "$(COVEY_REPLICA)";
constexpr const char* kJobReference = "$(COVEY_JOB)";

const Node* stated_mark(const Role& role, std::string_view section, std::string_view key) {
  const Node* node = role.pod.find("metadata");
  if (node != nullptr) node = node->find(section);
  return node != nullptr ? node->find(key) : nullptr;
}

// Each system has its own prefix before the same few names.
std::optional<std::string> controllers_mark(const Job& job, const Role& role,
                                            std::string_view key) {
  const std::string_view last = key.substr(key.rfind('/') + 1);
  if (last == "replica-index" || last == "task-index" || last == "job-completion-index")
    return kReplicaReference;
  if (last == "controller-uid" || last == "jobset-uid") return kJobReference;
  if (last == "replica-type" || last == "task-spec" || last == "replicatedjob-name")
    return role.name;
  if (last == "job-name" || last == "jobset-name") return escape_references(job.name);
  return std::nullopt;
}

// The section and the key in `metadata.SECTION['KEY']`. Both are empty for any other path.
std::pair<std::string_view, std::string_view> parts_of_mark(std::string_view path) {
  constexpr std::string_view kStart = "metadata.";
  const size_t open = path.find("['");
  if (!path.starts_with(kStart) || !path.ends_with("']") || open > path.size() - 4) return {};
  return {path.substr(kStart.size(), open - kStart.size()),
          path.substr(open + 2, path.size() - open - 4)};
}

void collect_field_paths(const Node& node, std::vector<const Node*>& paths) {
  if (const Node* path = node.find("fieldPath")) paths.push_back(path);
  for (const Node& item : node.items) collect_field_paths(item, paths);
  for (const Node::Entry& entry : node.entries) collect_field_paths(entry.value, paths);
}

}  // namespace

std::string mark_at(const Job& job, const Role& role, std::string_view field_path) {
  const auto [section, key] = parts_of_mark(field_path);
  if (const Node* stated = stated_mark(role, section, key)) return escape_references(stated->text);
  return controllers_mark(job, role, key).value_or("");
}

std::map<std::string, std::string> added_marks(const Job& job, const Role& role,
                                               std::string_view section) {
  std::map<std::string, std::string> marks;
  for (const Node* path : field_paths_in(role.pod)) {
    const auto [read_from, key] = parts_of_mark(path->text);
    // A Service may select by the index, which a pod of a batch Job has in both sections.
    if (read_from != section && key != kCompletionIndexMark) continue;
    const auto value = controllers_mark(job, role, key);
    if (value && stated_mark(role, section, key) == nullptr) marks.emplace(key, *value);
  }
  return marks;
}

std::string fill_in_marks(std::string_view text, std::string_view job_id, int replica) {
  std::string index = std::to_string(replica);
  if (text == kReplicaReference) return index;
  if (text == kJobReference) return std::string(job_id);
  return replace_all(
      replace_all(text, format("-index=\"{}\"", kReplicaReference), format("-index=\"{}\"", index)),
      format("-uid=\"{}\"", kJobReference), format("-uid=\"{}\"", job_id));
}

std::vector<const Node*> field_paths_in(const Node& pod) {
  std::vector<const Node*> paths;
  collect_field_paths(pod, paths);
  return paths;
}

}  // namespace covey
