#pragma once

// The shapes that Submarine's clients expect.

#include "server/rest/api.h"

namespace covey {

void reply_result(const ApiCall& call, Json result);

// Submarine's models hold text in all but two fields, so `1.10` and `007` stay as they were typed.
void give_submarine_types(Node& node, std::string_view key = {});

// For a spec that is stored and shown again.
void drop_git_credentials(Node& spec);

}  // namespace covey
