#pragma once

#include "kube/api.h"
#include "operator/step.h"

namespace covey {

// Makes a step's requests, one after another. A failure is reported in the result.
StepResult carry_out(KubeApi& api, const JobHead& head, const Step& step);

}  // namespace covey
