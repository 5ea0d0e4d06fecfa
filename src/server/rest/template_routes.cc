#include "base/json.h"
#include "job/spec/limits.h"
#include "server/rest/named_documents.h"

namespace covey {
namespace {

void list_templates(ApiCall& call) {
  std::vector<Json> templates = NamedDocuments(call, "template").all();
  for (Json& item : templates) item.erase("text");
  call.reply({{"templates", templates}});
}

void put_template(ApiCall& call) {
  call.reply(store_template(call, call.name, call.exchange.body(kMaxSpecBytes)));
}

void submit_template(ApiCall& call) {
  const std::string body = call.exchange.body(kMaxSpecBytes);
  Node request = parse_json_object(body);
  if (request.find("spec") != nullptr || request.find("specs") != nullptr)
    throw HttpError(400, "the template is the spec; send only what is to differ, such as `set`");
  request.at("spec") = Node::string(NamedDocuments(call, "template").get(call.name)["text"]);
  request.at("fileName") = Node::string(call.name);
  reply_submitted(call, std::move(request), body);
}

}  // namespace

Routes template_routes() {
  return {{"GET", "/api/v1/templates", list_templates},
          {"GET", "/api/v1/templates/{name}",
           [](ApiCall& call) { call.reply(NamedDocuments(call, "template").get(call.name)); }},
          {"PUT", "/api/v1/templates/{name}", put_template},
          {"DELETE", "/api/v1/templates/{name}",
           [](ApiCall& call) { call.reply(NamedDocuments(call, "template").remove(call.name)); }},
          {"POST", "/api/v1/templates/{name}/jobs", submit_template}};
}

}  // namespace covey
