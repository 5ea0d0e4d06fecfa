#pragma once

// A job's pods and Services, named and labelled as its kind's own controller would.

#include <string>

#include "core/lifecycle/events.h"
#include "targets/kubernetes/operator/blueprint.h"
#include "targets/kubernetes/operator/pod_table.h"

namespace covey {

std::string pod_name_of(const Blueprint& blueprint, const Role& role, int index);

// The labels that select the pods of a role.
Json role_labels(const Blueprint& blueprint, const Role& role);

// Whether the pods are known as POD.JOB, through one Service.
bool has_subdomain(const Blueprint& blueprint);

// Absent unless it has exactly one.
std::optional<int> rank_of_pod(const Blueprint& blueprint, const PodKey& key);

Json make_pod(const Blueprint& blueprint, const ReplicaRun& run, int retries);

// For a kind that has one for each pod.
Json make_service_for(const Blueprint& blueprint, const ReplicaRun& run, const Json& pod);

Json make_headless_service(const JobHead& head, const std::string& name, Json selector);

}  // namespace covey
