#include "server/rest/named_documents.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/encoding.h"
#include "job/formats/jsonnet/jsonnet.h"
#include "job/formats/load.h"
#include "job/formats/yaml_reader.h"
#include "server/queue/heavy_turn.h"
#include "server/rest/template_credentials.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/host_job.h"
#include "targets/registry.h"

namespace covey {
namespace {

// Those of Covey's `params`, or of a Submarine template's `parameters`.
Json parameters_of(const Node& document) {
  Diagnostics ignored;
  const Field root(document, "", ignored);
  Json list = Json::array();
  const auto add = [&](const std::string& name, const Field& value, const Field& description) {
    list.push_back({{"name", name},
                    {"default", value.text()},
                    {"description", description.text().value_or("")}});
  };
  for (const Field& entry : root["params"].entries()) add(entry.key(), entry, entry["description"]);
  for (const Field& item : root["parameters"].items())
    add(item["name"].text().value_or(""), item["value"], item["description"]);
  return list;
}

}  // namespace

NamedDocuments::NamedDocuments(const ApiCall& call, std::string kind)
    : call_(call), kind_(std::move(kind)), documents_(call.documents(kind_)) {}

bool NamedDocuments::has(const std::string& name) { return documents_.get(name).has_value(); }

Json NamedDocuments::get(const std::string& name) {
  if (auto item = documents_.get(name)) return std::move(*item);
  throw HttpError(404, format("there is no {} {}", kind_, quote(name)));
}

std::vector<Json> NamedDocuments::all() {
  std::vector<Json> items;
  for (auto& [name, item] : documents_.all()) items.push_back(std::move(item));
  return items;
}

void NamedDocuments::check_owner(const Json& item) const {
  if (call_.caller.may_change(item["owner"])) return;
  throw HttpError(
      403, format("{} {} belongs to {}", kind_, item.value("name", ""), item.value("owner", "")));
}

Json NamedDocuments::put(const std::string& name, const std::string& text, const Json& more) {
  check_plain_name(kind_, name);
  call_.confirm_caller();
  if (!has_room(call_.service.home)) throw DatabaseError("the server's disk is full", true);
  Json item{{"name", name},
            {"owner", call_.caller.user},
            {"updatedAt", format_instant(now())},
            {"text", text}};
  if (more.is_object()) item.update(more);
  call_.store.job_table()->database().transact([&] {
    if (const auto old = documents_.get(name)) {
      check_owner(*old);
      item["owner"] = old->at("owner");
    }
    documents_.put(name, item);
  });
  sync_job_table(call_.service.home);
  return item;
}

Json NamedDocuments::remove(const std::string& name) {
  Json item = get(name);
  check_owner(item);
  documents_.remove(name);
  sync_job_table(call_.service.home);
  return item;
}

Json store_template(const ApiCall& call, const std::string& name, const std::string& text) {
  Diagnostics diagnostics;
  const auto source = decode_source(name, text, diagnostics);
  refuse_if_invalid(diagnostics);
  refuse_credentials_in_text(name, source->text, is_jsonnet(*source));
  HeavyTurn turn;
  turn.take_for(text.size());
  Json parameters = Json::array();
  // Jsonnet has no parameters that can be listed, and is checked when it is used.
  if (!is_jsonnet(*source)) {
    const std::vector<Node> documents = parse_yaml(source, diagnostics, [](const Node&) {
                                          return true;
                                        }).value_or(std::vector<Node>());
    refuse_credentials_in_documents(name, documents);
    for (const Node& document : documents) {
      for (Json& parameter : parameters_of(document)) parameters.push_back(std::move(parameter));
    }
    refuse_if_invalid(diagnostics);
    const auto is_required = [](const Json& parameter) { return parameter["default"].is_null(); };
    // So is a template that lacks a value.
    if (std::ranges::none_of(parameters, is_required)) {
      const FileTree::Contents no_files;
      auto job = load_job({name, text, "/", name}, {.imports = FileTree(no_files)}, diagnostics);
      if (job) check_job_and_target(std::move(*job), diagnostics);
      refuse_if_invalid(diagnostics);
    }
  }
  return NamedDocuments(call, "template")
      .put(name, source->text, {{"parameters", std::move(parameters)}});
}

}  // namespace covey
