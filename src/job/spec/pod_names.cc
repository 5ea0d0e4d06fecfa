#include "job/spec/pod_names.h"

#include <algorithm>

#include "job/spec/field.h"
#include "job/spec/pod_marks.h"

namespace covey {
namespace {

bool is_label_character(char c) { return is_word_character(c) || c == '-'; }

void collect_texts(const Node& node, bool is_wanted, std::string& text) {
  if (is_wanted && node.is_scalar()) text += node.text + "\n";
  for (const Node& item : node.items) collect_texts(item, is_wanted, text);
  for (const Node::Entry& entry : node.entries) {
    const std::string& key = entry.key;
    const bool holds_text = key == "command" || key == "args" || key == "value" || key == "data";
    collect_texts(entry.value, is_wanted || holds_text, text);
  }
}

std::string name_of_service(const Node& object) {
  const Node* metadata = object.find("metadata");
  return object.text_at("kind") == "Service" && metadata != nullptr ? metadata->text_at("name")
                                                                    : "";
}

}  // namespace

std::string stated_subdomain(const Role& role) {
  const Node* spec = role.pod.find("spec");
  return spec != nullptr ? spec->text_at("subdomain") : "";
}

bool service_selects(const Node& service, const Role& role, int replica) {
  Diagnostics ignored;
  const Node& selector = Field(service, "", ignored)["spec"]["selector"].node();
  const Node& labels = Field(role.pod, "", ignored)["metadata"]["labels"].node();
  const auto holds = [&](const Node::Entry& wanted) {
    const Node* label = labels.find(wanted.key);
    if (wanted.key == kCompletionIndexMark) return wanted.value.text == std::to_string(replica);
    return label != nullptr && label->text == wanted.value.text;
  };
  return !selector.entries.empty() && std::ranges::all_of(selector.entries, holds);
}

Strings services_before(const Job& job, const Role& role, int replica) {
  Strings names{stated_subdomain(role)};
  for (const Node& object : job.objects) {
    const std::string name = name_of_service(object);
    if (!name.empty() && service_selects(object, role, replica)) names.push_back(name);
  }
  std::erase_if(names, [](const std::string& name) {
    return name.empty() || !only_alphanumeric_or(name, "-");
  });
  return names;
}

PodTexts::PodTexts(const Job& job) : text_("\n"), namespace_(job.cluster_namespace()) {
  for (const EnvVar& variable : job.env) text_ += variable.value + "\n";
  for (const Role& role : job.roles) {
    text_ += join(job.command_of(role).to_argv(), "\n") + "\n";
    for (const EnvVar& variable : role.env) text_ += variable.value + "\n";
    collect_texts(role.pod, false, text_);
    for (const Node* path : field_paths_in(role.pod)) {
      if (path->text.ends_with("/coordinator']")) text_ += mark_at(job, role, path->text) + "\n";
    }
  }
  for (const Node& object : job.objects) {
    if (object.text_at("kind") == "ConfigMap") collect_texts(object, false, text_);
  }
}

// A file or a directory may well have the name of the job, and so of its Service.
bool PodTexts::has_name(std::string_view name, bool under_pod) const {
  const std::string_view text = text_;
  for (size_t at = text.find(name, 1); !name.empty() && at != std::string_view::npos;
       at = text.find(name, at + 1)) {
    const char before = text[at - 1];
    const bool starts_name = text.substr(0, at).ends_with("://") ||
                             (!is_label_character(before) && before != '.' && before != '/');
    const std::string_view rest = text.substr(at + name.size());
    const bool ends_name = rest.starts_with('.')
                               ? rest.starts_with("." + namespace_) || rest.starts_with(".$") ||
                                     contains(rest.substr(0, rest.find_first_of(" \n")), ".svc")
                               : rest.empty() || !is_label_character(rest.front());
    if (ends_name && (under_pod ? before == '.' : starts_name)) return true;
  }
  return false;
}

bool PodTexts::name_service(std::string_view service) const { return has_name(service, false); }

bool PodTexts::name_pod_under(std::string_view service) const { return has_name(service, true); }

bool PodTexts::name_pod(std::string_view pod) const { return contains(text_, pod); }

std::optional<std::string> spelled_host_name(const Job& job) {
  if (job.cluster.find("batch") == nullptr) return std::nullopt;
  const PodTexts texts(job);
  for (const Role& role : job.roles) {
    std::string host = job.hostname_of(role, 0);
    const std::string pod = host.substr(0, host.find('.'));
    // A script may put the name together, as in `$(JOBSET)-workers-0-0.$(JOBSET)`.
    if (!pod.empty() && (texts.name_pod(pod) || texts.name_pod("-0.$") ||
                         texts.name_pod_under(stated_subdomain(role))))
      return host;
  }
  for (const Node& object : job.objects) {
    if (std::string name = name_of_service(object); texts.name_service(name)) return name;
  }
  return std::nullopt;
}

}  // namespace covey
