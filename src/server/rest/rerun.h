#pragma once

// Running a job, a sweep or a pipeline again, with the same code.

#include "server/rest/api.h"

namespace covey {

struct Rerun {
  Node request;
  Continuation from;
};

// For what `call` names, with `changes` on top. Unless they have `currentCode`, it refuses a job
// that ran in a directory which has changed since. Throws HttpError.
Rerun request_again(const ApiCall& call, Node changes);

// Throws HttpError if another job may have written to the output of a step that is taken over.
void refuse_overwritten_outputs(const ApiCall& call, const Continuation& from);

// What a client has to know to send the secrets again, or newer code.
Json origin_json(const ApiCall& call);

}  // namespace covey
