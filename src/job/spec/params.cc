#include "job/spec/params.h"

#include "base/format.h"
#include "base/shell.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

constexpr std::string_view kOpen = "${{";

// ShellScript's interface, for text that no shell will read.
class PlainText {
 public:
  void append_code(std::string_view code) { text_ += code; }
  bool append_data(std::string_view data, char /*next*/) {
    text_ += data;
    return true;
  }
  static std::string_view place() { return "here"; }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace

bool is_parameter_name(std::string_view name) {
  return !name.empty() && only_alphanumeric_or(name, "_-.");
}

ParamExpander::ParamExpander(const Params& params, Diagnostics& diagnostics)
    : values_(params.begin(), params.end()), diagnostics_(diagnostics) {
  for (const auto& [name, value] : params) names_.push_back(name);
}

template <typename Output>
void ParamExpander::expand(Node& scalar, const std::string& path, Output output) {
  if (!contains(scalar.text, kOpen)) return;
  const Place place{scalar.location, path};
  std::string_view rest = scalar.text;
  std::string code;
  for (size_t open = rest.find(kOpen); open != std::string_view::npos; open = rest.find(kOpen)) {
    code += rest.substr(0, open);
    rest.remove_prefix(open + kOpen.size());
    if (code.ends_with('$') && open > 0) {
      code += "{{";
      continue;
    }
    const size_t close = rest.find("}}");
    if (close == std::string_view::npos) {
      diagnostics_.error(place, "'${{' is never closed",
                         "write ${{ name }}, or $${{ for these characters themselves");
      return;
    }
    const std::string name(trim(rest.substr(0, close)));
    rest.remove_prefix(close + 2);
    const auto value = values_.find(name);
    if (value == values_.end()) {
      const bool hintable = !names_.empty() && !diagnostics_.full();
      diagnostics_.error(place, "unknown parameter " + quote(name),
                         hintable ? suggest(name, names_) : "declare it under `params`");
      code += "${{}}";
      continue;
    }
    inserted_bytes_ += value->second.size();
    if (inserted_bytes_ > kMaxExpandedBytes) {
      diagnostics_.error(place, "parameters expand to more than the limit of 32 MiB");
      return;
    }
    output.append_code(std::exchange(code, {}));
    if (!output.append_data(value->second, rest.empty() ? ' ' : rest.front())) {
      diagnostics_.error(
          place, format("the value of {} cannot be kept as text {}", quote(name), output.place()),
          format("pass it through `env`, as NAME: ${{{{ {} }}}}, and use \"$NAME\" here", name));
    }
  }
  output.append_code(code.append(rest));
  scalar.text = output.text();
  scalar.quoted = true;
}

void ParamExpander::expand_text(Node& scalar, const std::string& path) {
  expand(scalar, path, PlainText{});
}

void ParamExpander::expand_script(Node& scalar, const std::string& path) {
  expand(scalar, path, ShellScript{});
}

Strings params_named_in(std::string_view text) {
  Strings names;
  for (size_t open = text.find(kOpen); open != std::string_view::npos;
       open = text.find(kOpen, open + 1)) {
    if (open > 0 && text[open - 1] == '$') continue;
    const size_t start = open + kOpen.size();
    open = text.find("}}", start);
    if (open == std::string_view::npos) break;
    names.emplace_back(trim(text.substr(start, open - start)));
  }
  return names;
}

std::string escape_params(std::string_view text) { return replace_all(text, kOpen, "$${{"); }

Node with_params_escaped(Node node) {
  node.text = escape_params(node.text);
  for (Node& item : node.items) item = with_params_escaped(std::move(item));
  for (Node::Entry& entry : node.entries) entry.value = with_params_escaped(std::move(entry.value));
  return node;
}

}  // namespace covey
