#pragma once

// `${{ name }}` in a spec. `$${{` is a literal `${{`.

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "job/spec/diagnostics.h"
#include "job/spec/node.h"

namespace covey {

using Params = std::vector<std::pair<std::string, std::string>>;

// In a command or a variable, it stands for the job's working directory wherever that will be.
inline constexpr std::string_view kWorkdirMark = "<covey:workdir>";

bool is_parameter_name(std::string_view name);

class ParamExpander {
 public:
  ParamExpander(const Params& params, Diagnostics& diagnostics);

  // Fills in one scalar. A value is inserted once and never read again.
  void expand_text(Node& scalar, const std::string& path);

  // The same for a shell script, quoting each value so that the program gets exactly that text.
  void expand_script(Node& scalar, const std::string& path);

 private:
  template <typename Output>
  void expand(Node& scalar, const std::string& path, Output output);

  std::unordered_map<std::string, std::string> values_;
  Strings names_;
  size_t inserted_bytes_ = 0;
  Diagnostics& diagnostics_;
};

// The names between the braces, in order.
Strings params_named_in(std::string_view text);

// Text that reads back as itself.
std::string escape_params(std::string_view text);
Node with_params_escaped(Node node);

}  // namespace covey
