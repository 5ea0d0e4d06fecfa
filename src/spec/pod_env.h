#pragma once

#include "spec/field.h"
#include "spec/job.h"

namespace covey {

// A container's `envFrom` and `env`, in that order, with ConfigMaps looked up in the job.
Env read_container_env(Fields& container, const Job& job, const Role& role);

// Reads the `name` and `optional` of a reference to a ConfigMap or a Secret.
struct ObjectReference {
  std::string name;
  bool optional = false;
};
ObjectReference read_reference(Fields& fields, std::string_view name_key = "name");

}  // namespace covey
