#include "server/rest/template_credentials.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "runtime/agent/credentials.h"
#include "system/http/message.h"

namespace covey {
namespace {

// These bound the work that a template can cause.
constexpr size_t kMostFillings = 100;
constexpr size_t kLongestFilling = 512;

constexpr std::string_view kAsParameter = "use a parameter without a default or sweep values";
constexpr std::string_view kAsSecret = "declare it as a secret, such as {fromEnv: NAME}";

[[noreturn]] void refuse_template(const std::string& name, int line, const std::string& what,
                                  std::string_view remedy) {
  throw HttpError(400, format("{}:{}: {} has credentials, and every user can read a template; {}",
                              name, line, what, remedy));
}

bool is_written_out(const std::string& value) {
  return !value.starts_with('$') && !contains(value, "${") && !contains(value, "$(") &&
         !contains(value, "{{");
}

bool git_url_has_credentials(const std::string& url) {
  return std::ranges::any_of(RepositoryUrl(url).credentials(), is_written_out);
}

bool variable_has_credentials(const std::string& name, const std::string& value) {
  // The file need not be on the server's machine.
  const bool is_path = value.starts_with('/') || value.starts_with("~/") || value.starts_with("./");
  if (is_path && !contains(value, "://")) return false;
  return std::ranges::any_of(credentials_in_variables({name + "=" + value}), is_written_out);
}

// The name of a field such as `HF_TOKEN: 'hf_...'` in a line of Jsonnet, if it has a credential.
std::string jsonnet_variable_with_credentials(std::string_view line) {
  while (!line.empty()) {
    const std::string name(take_while(line, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"));
    if (name.empty()) {
      line.remove_prefix(1);
      continue;
    }
    take_while(line, "'\" ");
    if (take_while(line, ": ").empty() || !(line.starts_with('"') || line.starts_with('\'')))
      continue;
    const std::string value(line.substr(1, line.find(line.front(), 1) - 1));
    if (!contains(value, "%") && variable_has_credentials(name, value)) return name;
  }
  return {};
}

class TemplateSearch {
 public:
  explicit TemplateSearch(std::string name) : name_(std::move(name)) {}

  void check_document(const Node& document) {
    values_.clear();
    add_params(document);
    if (const Node* steps = document.find("steps")) {
      for (const Node::Entry& step : steps->entries) add_params(step.value);
    }
    if (const Node* submarine = document.find("parameters")) {
      for (const Node& item : submarine->items) {
        if (const Node* value = item.find("value")) add_values(item.text_at("name"), *value);
      }
    }
    check("", document);
  }

 private:
  void add_params(const Node& job) {
    for (const Node* owner : {&job, job.find("sweep")}) {
      const Node* params = owner != nullptr ? owner->find("params") : nullptr;
      if (params == nullptr) continue;
      for (const Node::Entry& entry : params->entries) add_values(entry.key, entry.value);
    }
  }

  void add_values(const std::string& parameter, const Node& node) {
    for (const Node& item : node.items) add_values(parameter, item);
    if (!node.is_scalar()) return;
    values_[parameter].push_back(node.text.substr(0, kLongestFilling));
    // A word, as in `pad_token: padding`, counts only where it is used as a credential.
    if (std::ranges::any_of(node.text, is_digit) && variable_has_credentials(parameter, node.text))
      refuse_template(name_, node.location.line, "the parameter " + quote(parameter), kAsParameter);
  }

  // `text` with the first value of each parameter in it, with the second, and so on.
  Strings fillings_of(const std::string& text) const {
    Strings fillings;
    for (size_t turn = 0, turns = 1; turn < std::min(turns, kMostFillings); ++turn) {
      std::string& filled = fillings.emplace_back();
      size_t done = 0;
      for (size_t open = text.find("{{"); open != std::string::npos; open = text.find("{{", done)) {
        const size_t close = text.find("}}", open);
        if (close == std::string::npos || filled.size() > done + 8 * kLongestFilling) break;
        filled += text.substr(done, open - done);
        if (filled.ends_with('$')) filled.pop_back();
        const auto found = values_.find(std::string(trim(text.substr(open + 2, close - open - 2))));
        if (found == values_.end()) {
          filled += "${}";
        } else {
          turns = std::max(turns, found->second.size());
          filled += found->second[turn % found->second.size()];
        }
        done = close + 2;
      }
      filled += text.substr(done);
    }
    return fillings;
  }

  void check_variable(const std::string& variable, const Node* value) const {
    if (value == nullptr || !value->is_scalar()) return;
    for (const std::string& text : fillings_of(value->text)) {
      if (variable_has_credentials(variable, text))
        refuse_template(name_, value->location.line, "the variable " + quote(variable), kAsSecret);
    }
  }

  void check_urls(const std::string& key, const Node& value) const {
    for (const std::string& text : fillings_of(value.text)) {
      const bool is_git = key == "git" || (key == "url" && contains(text, ".git"));
      if (is_git ? git_url_has_credentials(text) : variable_has_credentials("", text))
        refuse_template(name_, value.location.line, "the URL in " + quote(key), kAsParameter);
    }
  }

  void check_secret_object(const Node& object) const {
    for (const Node::Entry& field : object.entries) {
      if (field.key != "data" && field.key != "stringData") continue;
      for (const Node::Entry& entry : field.value.entries) {
        if (entry.value.text.empty() ||
            std::ranges::none_of(fillings_of(entry.value.text), is_written_out)) {
          continue;
        }
        refuse_template(name_, entry.value.location.line, "the Secret",
                        "create it in the cluster, and leave it out of the template");
      }
    }
  }

  void check(const std::string& key, const Node& node) const {
    if (key == "env" || key == "envVars") {
      for (const Node::Entry& entry : node.entries) check_variable(entry.key, &entry.value);
      for (const Node& item : node.items) check_variable(item.text_at("name"), item.find("value"));
    }
    if (node.is_scalar()) check_urls(key, node);
    if (node.text_at("kind") == "Secret") check_secret_object(node);
    for (const Node& item : node.items) check(key, item);
    for (const Node::Entry& entry : node.entries) check(entry.key, entry.value);
  }

  std::string name_;
  std::map<std::string, Strings> values_;
};

}  // namespace

void refuse_credentials_in_text(const std::string& name, const std::string& text, bool is_jsonnet) {
  constexpr std::string_view kUrlEnds = " \t\r\"',{}";
  for (int number = 0; const std::string& line : split(text, '\n')) {
    ++number;
    for (size_t at = line.find("://"); at != std::string::npos; at = line.find("://", at + 1)) {
      const size_t start = line.find_last_of(kUrlEnds, at) + 1;
      const std::string url = line.substr(start, line.find_first_of(kUrlEnds, at) - start);
      const bool is_git = contains(url, ".git") || contains(line.substr(0, start), "git:") ||
                          contains(line.substr(0, start), "\"git\"");
      const auto is_literal = [](const std::string& part) { return !contains(part, "$"); };
      if (is_git && std::ranges::any_of(RepositoryUrl(url).credentials(), is_literal))
        refuse_template(name, number, "the URL " + quote(without_credentials(url)), kAsParameter);
    }
    const std::string variable = is_jsonnet ? jsonnet_variable_with_credentials(line) : "";
    if (!variable.empty())
      refuse_template(name, number, "the variable " + quote(variable), kAsSecret);
  }
}

void refuse_credentials_in_documents(const std::string& name, const std::vector<Node>& documents) {
  TemplateSearch search(name);
  for (const Node& document : documents) search.check_document(document);
}

}  // namespace covey
