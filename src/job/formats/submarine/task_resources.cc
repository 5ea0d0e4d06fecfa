#include "job/formats/submarine/submarine.h"

namespace covey {

std::string submarine_resource_name(std::string_view name) {
  const std::string word = lower(trim(name));
  if (word == "gpu" || word == "yarn.io/gpu") return "nvidia.com/gpu";
  return word == "vcores" ? "cpu" : word;
}

std::map<std::string, std::string> submarine_resources(const Node& task) {
  std::map<std::string, std::string> amounts;
  for (const char* key : {"resources", "resourceMap"}) {
    const Node* stated = task.find(key);
    if (stated == nullptr || stated->is_null()) continue;
    for (const Node::Entry& entry : stated->entries)
      amounts[submarine_resource_name(entry.key)] = entry.value.text;
    for (const std::string& item : split(stated->text, ',')) {
      if (trim(item).empty()) continue;
      const size_t equals = item.find('=');
      amounts[submarine_resource_name(item.substr(0, equals))] =
          equals == std::string::npos ? "" : trim(std::string_view(item).substr(equals + 1));
    }
    return amounts;
  }
  for (const char* key : {"cpu", "memory", "gpu"}) {
    if (std::string amount = task.text_at(key); !amount.empty())
      amounts[submarine_resource_name(key)] = std::move(amount);
  }
  return amounts;
}

}  // namespace covey
