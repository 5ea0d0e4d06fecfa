#pragma once

#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/operator/step.h"

namespace covey {

// Makes a step's requests, one after another. A failure is reported in the result.
StepResult carry_out(KubeApi& api, const JobHead& head, const Step& step);

// `about` is a reference to an object, with its namespace.
void post_event(KubeApi& api, const ClusterEvent& event, const Json& about);

}  // namespace covey
