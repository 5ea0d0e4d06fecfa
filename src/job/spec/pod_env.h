#pragma once

#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// A container's `envFrom` and `env`, in that order, with ConfigMaps looked up in the job.
Env read_container_env(Fields& container, const Job& job, const Role& role);

// The value of a `fieldRef`, which is a `$(NAME)` if it differs from replica to replica.
std::string read_field_ref(const Field& field, const Job& job, const Role& role);

// `resources` are the container's, if they are at hand.
std::string read_resource_ref(const Field& field, const Field& resources, const Role& role);

// Reads the `name` and `optional` of a reference to a ConfigMap or a Secret.
struct ObjectReference {
  std::string name;
  bool optional = false;
};
ObjectReference read_reference(Fields& fields, std::string_view name_key = "name");

}  // namespace covey
