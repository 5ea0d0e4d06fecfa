// Apache Submarine's template and environment routes.

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "job/formats/submarine/submarine.h"
#include "job/spec/limits.h"
#include "server/rest/named_documents.h"
#include "server/submarine/forms.h"

namespace covey {
namespace {

// "template" or "environment".
std::string documents_kind(const ApiCall& call) {
  return call.exchange.path().at(call.exchange.path().front() == "api" ? 2 : 3);
}

// Null for a template in another format. Submarine's Java classes read an id as a time and a
// number. No route takes one, so here the number follows from the name.
Json stored_json(const ApiCall& call, const Json& item) {
  Json spec = Json::parse(item.value("text", ""), nullptr, false);
  const int64_t number =
      parse_integer(sha256_of(item.value("name", "")).substr(0, 7), 16).value_or(0);
  if (documents_kind(call) == "environment") {
    complete_environment(spec);
    return {{"environmentId", format("environment_0_{:04}", number)}, {"environmentSpec", spec}};
  }
  if (!spec.contains("experimentSpec")) return nullptr;
  complete_template(spec);
  return {{"experimentTemplateId", {{"id", number}, {"serverTimestamp", 0}}},
          {"experimentTemplateSpec", spec}};
}

// To Submarine's clients, a template in another format is not there.
Json find_stored(const ApiCall& call) {
  Json json = stored_json(call, find_submarine_document(call, documents_kind(call), call.name));
  if (json.is_null()) throw HttpError(404, quote(call.name) + " is not a Submarine template");
  return json;
}

// For a channel or a package. Conda puts a token in the path, after `/t/`.
bool package_url_has_credentials(std::string_view text) {
  const size_t start = text.find("://");
  if (start == std::string_view::npos) return false;
  const std::string_view rest = text.substr(start + 3);
  const std::string_view host = rest.substr(0, rest.find('/'));
  const size_t at = host.find('@');
  const bool is_ssh_user =
      text.substr(0, start).ends_with("ssh") && !contains(host.substr(0, at), ":");
  return (at != std::string_view::npos && !is_ssh_user) ||
         (!host.empty() && rest.substr(host.size()).starts_with("/t/"));
}

// Every user's clients will read it.
void check_stored_environment(const Node& spec) {
  Diagnostics diagnostics;
  {
    Fields fields(Field(spec, "", diagnostics), Severity::kWarning);
    for (const char* key : {"name", "dockerImage", "description", "image"}) fields[key].text();
    Fields kernel(fields["kernelSpec"], Severity::kWarning);
    kernel["name"].text();
    for (const char* key : {"channels", "condaDependencies", "pipDependencies"}) {
      for (const Field& item : kernel[key].items()) {
        if (!package_url_has_credentials(item.text().value_or(""))) continue;
        item.error("has credentials, and every user can read an environment", "leave them out");
      }
    }
  }
  refuse_if_invalid(diagnostics);
}

void prepare_stored_template(Node& spec) {
  Node* experiment = spec.find("experimentSpec");
  if (experiment == nullptr || !experiment->is_map())
    throw HttpError(400, "a template needs an experimentSpec");
  drop_git_credentials(*experiment);
  // The SDK has both names for the one list.
  if (const Node* other = spec.find("experimentTemplateParamSpec")) {
    Node parameters = *other;
    spec.erase("experimentTemplateParamSpec");
    if (!parameters.is_null()) spec.at("parameters") = std::move(parameters);
  }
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
    prepare_stored_template(spec);
  } else {
    check_stored_environment(spec);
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
