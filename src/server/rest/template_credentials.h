#pragma once

// Every user can read a template, so one with a credential in it is refused. These throw HttpError,
// with the line and the remedy but not the credential.

#include <string>
#include <vector>

#include "job/spec/node.h"

namespace covey {

// What can be told from the text alone, which is all that there is of Jsonnet.
void refuse_credentials_in_text(const std::string& name, const std::string& text, bool is_jsonnet);

// Each value is taken with the defaults and the sweep's values of its parameters.
void refuse_credentials_in_documents(const std::string& name, const std::vector<Node>& documents);

}  // namespace covey
