#include "job/formats/jsonnet/ksonnet.h"

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/formats/encoding.h"
#include "job/formats/yaml_reader.h"
#include "job/spec/field.h"
#include "job/spec/limits.h"
#include "system/os/file.h"

namespace covey {
namespace {

constexpr const char* kParams = "__ksonnet/params";

std::string import_of(const std::string& path) { return format("(import {})", dump(path)); }

// Reads the environment's destination, and returns the names of all that app.yaml lists.
Strings read_app_file(FileTree files, const std::string& name, KsonnetApp& app) {
  const std::string path = app.root + "/app.yaml";
  const auto bytes = files.read(path);
  if (!bytes) return {};
  Diagnostics diagnostics;
  const auto source = decode_source(path, *bytes, diagnostics);
  const auto documents =
      source ? parse_yaml(source, diagnostics, [](const Node&) { return true; }) : std::nullopt;
  if (!documents) throw Error(std::string(trim(render(diagnostics.sorted().back(), false))));
  if (documents->empty()) return {};
  Strings names;
  for (const Field& entry : Field(documents->front(), "", diagnostics)["environments"].entries()) {
    names.push_back(entry.key());
    if (entry.key() != name) continue;
    app.environment_directory = app.root + "/environments/" + entry["path"].text().value_or(name);
    app.server = entry["destination"]["server"].text().value_or("");
    app.cluster_namespace = entry["destination"]["namespace"].text().value_or("default");
  }
  return names;
}

Json evaluate_params(const KsonnetApp& app, JsonnetProgram program) {
  const auto evaluate = [&](std::string code) {
    program.code = std::move(code);
    program.external_code[kParams] = evaluate_jsonnet(program);
  };
  program.file = "<parameters>";
  evaluate(
      format("local p = {{global: {{}}, components: {{}}}} + {};"
             "p + {{components: {{[name]: std.mergePatch(p.components[name], p.global)"
             "                    for name in std.objectFields(p.components)}}}}",
             app.params_file.empty() ? "{}" : import_of(app.params_file)));
  const std::string own = app.environment_directory + "/params.libsonnet";
  const std::string globals = app.environment_directory + "/globals.libsonnet";
  if (!app.environment_directory.empty() && program.files.has(own)) evaluate(import_of(own));
  // The stock params.libsonnet adds the globals itself.
  if (!app.environment_directory.empty() && !program.files.has(own) && program.files.has(globals)) {
    evaluate(
        format("local p = std.extVar('{}'); p + {{components: {{[name]: p.components[name] + {}"
               " for name in std.objectFields(p.components)}}}}",
               kParams, import_of(globals)));
  }
  Json params = Json::parse(program.external_code[kParams]);
  if (!params.is_object() || !params["components"].is_object())
    throw Error("params.libsonnet has no `components`");
  return params;
}

// True if the code has `OBJECT.name` or `OBJECT['name']`, where `object` may be empty.
bool reads_field(std::string_view code, std::string_view object, const std::string& name) {
  const std::string dotted = format("{}.{}", object, name);
  for (size_t at = code.find(dotted); at != std::string_view::npos;
       at = code.find(dotted, at + 1)) {
    const size_t end = at + dotted.size();
    if (end == code.size() || !is_word_character(code[end])) return true;
  }
  return contains(code, format("{}['{}']", object, name)) ||
         contains(code, format("{}[\"{}\"]", object, name));
}

// A component may read a parameter that has no default, perhaps after asking std.objectHas.
bool mentions(std::string_view code, const std::string& name) {
  return reads_field(code, "", name) || contains(code, format("'{}'", name)) ||
         contains(code, format("\"{}\"", name));
}

// A component may read its parameters under another name than its file's.
std::string params_key(const std::string& component, const std::string& code,
                       const Json& components) {
  if (reads_field(code, "components", component)) return component;
  for (const auto& entry : components.items()) {
    if (reads_field(code, "components", entry.key())) return entry.key();
  }
  if (components.contains(component)) return component;
  for (const auto& entry : components.items()) {
    if (reads_field(code, "", entry.key())) return entry.key();
  }
  return component;
}

void apply_set(const Params& set, const std::string& component, const std::string& code,
               Json& components) {
  Json& own = components[params_key(component, code, components)];
  if (!own.is_object()) own = Json::object();
  for (const auto& [name, text] : set) {
    if (!own.contains(name) && !mentions(code, name)) {
      Strings names;
      for (const auto& item : own.items()) names.push_back(item.key());
      throw Error(format("--set: the component has no parameter {}; {}", quote(name),
                         suggest(name, names)));
    }
    own[name] = typed_like(own.value(name, Json()), name, text);
  }
}

}  // namespace

Json typed_like(const Json& usual, const std::string& name, const std::string& text) {
  if (usual.is_string()) return text;
  const auto shallow = [](int depth, auto, Json&) { return depth < int{kMaxNesting}; };
  Json value = Json::parse(text, shallow, false);
  if (usual.is_null()) return value.is_discarded() ? Json(text) : value;
  if (const auto flag = yaml_boolean(text); flag && usual.is_boolean()) return *flag;
  if (const auto number = yaml_decimal(text); number && usual.is_number()) return *number;
  if (usual.is_structured() && value.type() == usual.type()) return value;
  throw Error(format("--set {}: expected {} like its default {}, found {}", name,
                     usual.is_structured() ? format("a JSON {}", usual.type_name())
                                           : format("a {}", usual.type_name()),
                     quote(dump(usual)), quote(text)));
}

std::optional<KsonnetApp> find_ksonnet_app(const JsonnetProgram& component,
                                           const std::optional<std::string>& environment) {
  const std::string directory = parent_of(component.file);
  const size_t components = (directory + "/").rfind("/components/");
  KsonnetApp app{components != std::string::npos ? directory.substr(0, components) : directory};
  for (const std::string& place : {directory, app.root + "/components"}) {
    if (app.params_file.empty() && component.files.has(place + "/params.libsonnet"))
      app.params_file = place + "/params.libsonnet";
  }
  const bool in_app = components != std::string::npos && !app.params_file.empty();
  if (!in_app && !contains(component.code, "__ksonnet/")) return std::nullopt;

  const std::string name = environment.value_or("default");
  Strings known = read_app_file(component.files, name, app);
  if (app.environment_directory.empty() &&
      component.files.has(app.root + "/environments/" + name)) {
    app.environment_directory = app.root + "/environments/" + name;
  }
  if (app.environment_directory.empty() && name != "default") {
    for (const std::string& entry : component.files.list(app.root + "/environments")) {
      if (!contains(entry, ".") && std::ranges::count(known, entry) == 0) known.push_back(entry);
    }
    throw Error(format("--env: the app has no environment {}{}", quote(name),
                       known.empty() ? "" : "; " + suggest(name, known)));
  }
  return app;
}

std::string evaluate_component(const KsonnetApp& app, JsonnetProgram component, const Params& set) {
  component.search_path = {app.root + "/environments", app.root + "/vendor", app.root + "/lib",
                           app.root + "/components"};
  if (!app.environment_directory.empty()) {
    component.search_path.insert(component.search_path.begin() + 1, app.environment_directory);
  }
  component.external_code["__ksonnet/environments"] =
      dump({{"server", app.server}, {"namespace", app.cluster_namespace}});
  std::string name = component.file.substr(component.file.rfind('/') + 1);
  name = name.substr(0, name.rfind('.'));
  Json params = evaluate_params(app, component);
  apply_set(set, name, component.code, params["components"]);
  component.external_code[kParams] = dump(params);
  std::string result = evaluate_jsonnet(component);

  // The environment has the last word.
  const std::string main = app.environment_directory + "/main.jsonnet";
  if (app.environment_directory.empty() || !component.files.has(main)) return result;
  component.external_code["__ksonnet/components"] = format("{{{}: {}}}", dump(name), result);
  component.file = "<environment>";
  component.code = format("{}[{}]", import_of(main), dump(name));
  return evaluate_jsonnet(component);
}

}  // namespace covey
