#pragma once

// Small changes to a pod or its template. The first container is the main one.

#include <string>

#include "base/json_fwd.h"

namespace covey {

Json& main_container_in(Json& pod);

bool has_variable(const Json& container, const std::string& name);
// After the container's own, so that it counts. `$(NAME)` in it is for Kubernetes to fill in.
void put_variable(Json& container, const std::string& name, const std::string& value);

// Unless the container has a port of that name.
void add_port(Json& container, const std::string& name, int port);

// `source` is like {"emptyDir": {}}. Each of these yields to what the template has already.
void add_volume(Json& pod, const std::string& name, Json source);
void add_mount(Json& container, const std::string& volume, const std::string& path,
               const std::string& sub_path = {});
void add_mount_everywhere(Json& pod, const std::string& volume, const std::string& path,
                          const std::string& sub_path = {});

}  // namespace covey
