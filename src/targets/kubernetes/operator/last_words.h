#pragma once

// Why a container failed, from the end of its log.

#include <optional>
#include <string>
#include <string_view>

#include "core/lifecycle/failure.h"
#include "targets/kubernetes/api/cluster.h"

namespace covey {

// `failure` with the cause and the rank that `output` shows. None of the output's text is kept,
// since a job's status is shown to people who may not read its logs.
Failure diagnosed_by(std::string_view output, Failure failure);

// The end of the log of a container's last run that has ended. Empty if that cannot be had.
std::string last_words_in(const SharedCluster& cluster, const std::string& pod_path,
                          const std::string& container);

}  // namespace covey
