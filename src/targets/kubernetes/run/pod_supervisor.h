#pragma once

// What runs in a supervisor's pod.

namespace covey {

// Waits for the order and keeps the job supervised. Then it keeps the logs for a deputy to fetch,
// and after `keepFor` removes all that the job has on the cluster. If the pod is stopped at any
// point after its order, it hands all that it has to a successor.
int supervise_in_pod();

}  // namespace covey
