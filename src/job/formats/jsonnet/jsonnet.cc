#include "job/formats/jsonnet/jsonnet.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "job/formats/encoding.h"
#include "job/formats/jsonnet/evaluator.h"
#include "job/formats/jsonnet/ksonnet.h"

namespace covey {
namespace {

// The code from its first token on.
std::string_view skip_comments(std::string_view code) {
  for (code = trim(code); code.starts_with('#') || code.starts_with("//") || code.starts_with("/*");
       code = trim(code)) {
    const std::string_view closer = code.starts_with("/*") ? "*/" : "\n";
    const size_t end = code.find(closer);
    code = end == std::string_view::npos ? "" : code.substr(end + closer.size());
  }
  return code;
}

// A top-level function's default for `name`, as JSON: null unless it is a literal. Absent if it has
// no such parameter.
std::optional<std::string> parameter_default(std::string_view code, const std::string& name) {
  for (size_t at = code.find("function"); at != std::string_view::npos;
       at = code.find("function", at + 1)) {
    const std::string_view before = trim(code.substr(0, at));
    if (!skip_comments(before).empty() && !before.ends_with(';') && at > 0 && code[at - 1] != '\n')
      continue;
    const size_t open = code.find('(', at);
    const std::string_view list = code.substr(open + 1, code.find(')', at) - open - 1);
    for (const std::string& parameter : split(list, ',')) {
      const size_t equals = parameter.find('=');
      if (skip_comments(std::string_view(parameter).substr(0, equals)) != name) continue;
      if (equals == std::string::npos) return "null";
      const std::string_view value = trim(std::string_view(parameter).substr(equals + 1));
      if (value.starts_with('\'') || value.starts_with('"')) return R"("")";
      return Json::accept(value) ? std::string(value) : "null";
    }
  }
  return std::nullopt;
}

// `--set` reaches plain Jsonnet as an argument of its function, or as an external variable.
JsonnetProgram plain_program(JsonnetProgram program, const Params& set, Params& unused) {
  for (const auto& [name, value] : set) {
    program.external_code[name] = dump(value);
    if (const auto usual = parameter_default(program.code, name)) {
      program.arguments[name] = dump(typed_like(Json::parse(*usual), name, value));
    } else if (!contains(program.code, "extVar") && !contains(program.code, "import")) {
      unused.emplace_back(name, value);
    }
  }
  return program;
}

// Jsonnet says "STATIC ERROR: file:3:7: text", or "RUNTIME ERROR: text" and a trace of such places.
void report(const std::string& text, const std::shared_ptr<const Source>& source,
            const JsonnetProgram& program, Diagnostics& diagnostics) {
  const std::string& file = program.file;
  const Strings lines = split(trim(text), '\n');
  std::string message = lines.empty() ? "the program failed" : lines.front();
  Strings places(lines.begin() + (lines.empty() ? 0 : 1), lines.end());
  if (message.starts_with("STATIC ERROR: ")) {
    const size_t end = message.find(": ", 14);
    places = {message.substr(14, end - 14)};
    message = message.substr(end + 2);
  } else if (message.starts_with("RUNTIME ERROR: ")) {
    message = message.substr(15);
  }
  Location location{source};
  for (const std::string& place : places) {
    const std::string_view entry = trim(place).substr(0, trim(place).find('\t'));
    size_t colon = entry.find(":(");
    if (colon == std::string_view::npos) colon = entry.rfind(':', entry.rfind(':') - 1);
    const std::string path(entry.substr(0, colon));
    const auto content = path == file ? std::nullopt : program.files.read(path);
    if (colon == std::string_view::npos || (path != file && !content)) continue;
    std::string_view numbers = entry.substr(colon);
    const auto next_number = [&] {
      take_while(numbers, ":(");
      return static_cast<int>(parse_integer(take_while(numbers, "0123456789")).value_or(0));
    };
    if (content) location.source = std::make_shared<Source>(Source{path, *content});
    location.line = next_number();
    location.column = next_number();
    break;
  }
  const bool lacks_variable =
      message.starts_with("undefined external variable") || contains(message, "not bound in call");
  diagnostics.error({location}, printable(first_characters(message, 500)),
                    lacks_variable ? "give it with --set NAME=VALUE" : "");
}

}  // namespace

bool is_jsonnet(const Source& source) {
  if (source.name.ends_with(".jsonnet") || source.name.ends_with(".libsonnet")) return true;
  const std::string_view text = trim(source.text);
  const std::string_view code = skip_comments(text);
  return text.starts_with("//") || text.starts_with("/*") || code.starts_with("local ") ||
         code.starts_with("function(") || code.starts_with("std.");
}

std::optional<JsonnetResult> run_jsonnet(const std::shared_ptr<const Source>& source,
                                         const std::string& directory, FileTree files,
                                         const Params& set,
                                         const std::optional<std::string>& environment,
                                         Diagnostics& diagnostics) {
  const JsonnetProgram program{directory + "/" + source->name.substr(source->name.rfind('/') + 1),
                               source->text, files};
  try {
    JsonnetResult result{.directory = directory};
    if (const auto app = find_ksonnet_app(program, environment)) {
      result.directory = app->root;
      result.json = within_jsonnet_limits([&] { return evaluate_component(*app, program, set); });
      return result;
    }
    if (environment)
      throw Error("--env names a ksonnet environment, and this is not a ksonnet component");
    const JsonnetProgram plain = plain_program(program, set, result.unused);
    result.json = within_jsonnet_limits([&] { return evaluate_jsonnet(plain); });
    return result;
  } catch (const Error& error) {
    report(error.what(), source, program, diagnostics);
    return std::nullopt;
  }
}

}  // namespace covey
