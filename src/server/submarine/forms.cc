#include "server/submarine/forms.h"

#include "base/json.h"
#include "runtime/agent/credentials.h"

namespace covey {

Json submarine_envelope(int status, Json result, const std::string& message) {
  const bool worked = status < 400;
  return {{"status", upper(replace_all(reason_phrase(status), " ", "_"))},
          {"code", status},
          {"success", worked ? Json(true) : Json()},
          {"message", worked ? Json() : Json(message)},
          {"result", std::move(result)},
          {"attributes", Json::object()}};
}

void reply_result(const ApiCall& call, Json result) {
  call.reply(submarine_envelope(200, std::move(result)));
}

void give_submarine_types(Node& node, std::string_view key) {
  node.quoted = node.is_scalar() && key != "replicas" && key != "trustCerts";
  for (Node& item : node.items) give_submarine_types(item);
  for (Node::Entry& entry : node.entries)
    give_submarine_types(entry.value, key == "envVars" ? "" : entry.key);
}

void drop_git_credentials(Node& spec) {
  Node* code = spec.find("code");
  if (code == nullptr) return;
  for (Node* holder : {code, code->find("git")}) {
    if (holder == nullptr) continue;
    if (Node* url = holder->find("url")) url->text = without_credentials(url->text);
    if (Node* password = holder->find("password")) *password = {};
  }
}

}  // namespace covey
