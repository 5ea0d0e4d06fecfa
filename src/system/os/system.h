#pragma once

// Facts about this process and this machine.

#include <cstdint>
#include <optional>
#include <string>

#include "base/text.h"
#include "base/time.h"

namespace covey {

// The time of day. Within a process and its forks it never jumps, whatever is done to the clock.
Instant now();

std::optional<std::string> get_env(const std::string& name);
Strings current_environment();
void replace_environment(const Strings& entries);

std::string host_name();
std::string own_executable();
// Such a one cannot load the machine's libraries, and has to ask its programs.
bool is_static_program();
// Differs after each start of the machine.
std::string boot_id();

uint64_t random_number();
std::string random_hex(size_t bytes);

// What this process may use, given its affinity and its control groups.
int usable_cpus();
int64_t usable_memory();

// The CPUs that this process may run on, by number.
std::vector<int> own_cpus();
void bind_to_cpus(const std::vector<int>& cpus);

}  // namespace covey
