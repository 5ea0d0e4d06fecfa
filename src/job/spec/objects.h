#pragma once

// The ConfigMaps, Secrets and claims that travel with a job.

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "job/spec/job.h"

namespace covey {

using ObjectData = std::map<std::string, std::string>;

const Node* find_object(const Job& job, std::string_view kind, std::string_view name);

// The keys and values of a ConfigMap or a Secret, decoded. Absent if the job has no such object.
std::optional<ObjectData> object_data(const Job& job, std::string_view kind, std::string_view name);

// Reports values that should be base64 and are not, without showing them.
void check_objects(const Job& job, Diagnostics& diagnostics);

void add_claim(Job& job, const std::string& name, const Node& spec);

// For a copy of the job that is stored.
void blank_secret_objects(Job& job);

}  // namespace covey
