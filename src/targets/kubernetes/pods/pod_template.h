#pragma once

// A role's pod as its user and its site describe it.

#include <string>

#include "base/json_fwd.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

// Lists are joined, except that the first containers are one.
void lay_beneath(Json& own, const Json& site, bool is_containers = false);

// Gives the first container the job's key.
void add_key(const PodJob& job, Json& pod);

// The key under which the job's Secret has a `fromEnv` or `fromFile` value.
std::string secret_key_of(const EnvVar& variable);

// A role's pod, with the site's template beneath it and nothing of Covey's.
Json template_of(const PodJob& job, const Role& role);

// Gives each pod template in another operator's object the site's `pod` and the job's label.
void claim_pod_templates(Json& spec, const PodJob& job);

// Without one, the container runs the command or its image's entry point by itself.
bool takes_agent(const PodJob& job, const Role& role);

}  // namespace covey
