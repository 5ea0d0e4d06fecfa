// Apache Submarine's template and environment routes.

#include "base/format.h"
#include "base/json.h"
#include "job/spec/limits.h"
#include "server/rest/named_documents.h"
#include "server/submarine/forms.h"

namespace covey {
namespace {

// "template" or "environment".
std::string documents_kind(const ApiCall& call) {
  return call.exchange.path().at(call.exchange.path().front() == "api" ? 2 : 3);
}

// Null for a template in another format.
Json stored_json(const ApiCall& call, const Json& item) {
  const Json spec = Json::parse(item.value("text", ""), nullptr, false);
  if (documents_kind(call) == "environment")
    return {{"environmentId", item["name"]}, {"environmentSpec", spec}};
  if (!spec.contains("experimentSpec")) return nullptr;
  return {{"experimentTemplateId", item["name"]}, {"experimentTemplateSpec", spec}};
}

// To Submarine's clients, a template in another format is not there.
Json find_stored(const ApiCall& call) {
  Json json = stored_json(call, NamedDocuments(call, documents_kind(call)).get(call.name));
  if (json.is_null()) throw HttpError(404, quote(call.name) + " is not a Submarine template");
  return json;
}

void write_stored(ApiCall& call) {
  const std::string kind = documents_kind(call);
  Node spec = parse_document(call.exchange.body(kMaxSpecBytes));
  NamedDocuments documents(call, kind);
  const bool is_new = call.exchange.head().method == "POST";
  if (is_new) call.name = spec.text_at("name");
  if (is_new && documents.has(call.name))
    throw HttpError(409, format("{} {} exists already", kind, call.name));
  if (!is_new) find_stored(call);
  spec.at("name") = Node::string(call.name);
  if (kind == "template") {
    Node* experiment = spec.find("experimentSpec");
    if (experiment == nullptr || !experiment->is_map())
      throw HttpError(400, "a template needs an experimentSpec");
    drop_git_credentials(*experiment);
  }
  give_submarine_types(spec);
  const std::string text = dump(node_to_json(spec));
  reply_result(call,
               stored_json(call, kind == "template" ? store_template(call, call.name, text)
                                                    : documents.put(call.name, text, nullptr)));
}

void list_stored(ApiCall& call) {
  Json list = Json::array();
  for (const Json& item : NamedDocuments(call, documents_kind(call)).all()) {
    if (Json json = stored_json(call, item); !json.is_null()) list.push_back(std::move(json));
  }
  reply_result(call, std::move(list));
}

void get_stored(ApiCall& call) { reply_result(call, find_stored(call)); }

void delete_stored(ApiCall& call) {
  find_stored(call);
  reply_result(call,
               stored_json(call, NamedDocuments(call, documents_kind(call)).remove(call.name)));
}

}  // namespace

Routes submarine_documents_routes() {
  Routes routes;
  for (const std::string base : {"/api/v1/template", "/api/v1/environment",
                                 "/submarine/api/v1/template", "/submarine/api/v1/environment"}) {
    routes.push_back({"POST", base, write_stored, true});
    routes.push_back({"GET", base, list_stored, true});
    routes.push_back({"GET", base + "/{name}", get_stored, true});
    routes.push_back({"PATCH", base + "/{name}", write_stored, true});
    routes.push_back({"DELETE", base + "/{name}", delete_stored, true});
  }
  return routes;
}

}  // namespace covey
