#pragma once

#include <optional>
#include <string>

#include "base/text.h"

namespace covey {

// The UUIDs of this machine's GPUs, in NVML's order. Absent if there is no working NVIDIA driver.
std::optional<Strings> query_nvml();

// The devices that CUDA would show, as entries for CUDA_VISIBLE_DEVICES. Like CUDA, this stops at
// the first entry of `visible` that names no device. Without a driver to ask, entries are believed.
Strings usable_gpus(const std::optional<Strings>& uuids, const std::optional<std::string>& visible);

// A guess that costs nothing, for jobs that ask for no GPU.
bool has_accelerator_devices();

}  // namespace covey
