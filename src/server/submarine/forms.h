#pragma once

// The shapes that Submarine's clients expect.

#include "server/rest/api.h"

namespace covey {

void reply_result(const ApiCall& call, Json result);

// Submarine's models hold text in all but two fields, so `1.10` and `007` stay as they were typed.
void give_submarine_types(Node& node, std::string_view key = {});

// For a spec that is stored and shown again.
void drop_git_credentials(Node& spec);

// Clients read keys without asking whether they are there. So these add what Submarine's models
// have and a stored spec lacks. They take a spec of any shape.
void complete_experiment(Json& spec);
void complete_environment(Json& spec);
void complete_template(Json& spec);

// A stored "template" or "environment". Throws HttpError, in Submarine's words.
Json find_submarine_document(const ApiCall& call, const std::string& kind, const std::string& name);

}  // namespace covey
