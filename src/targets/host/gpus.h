#pragma once

#include <optional>
#include <string>

#include "base/text.h"
#include "system/os/fd.h"

namespace covey {

// The UUIDs of this machine's GPUs, in NVML's order. Absent if there is no working NVIDIA driver.
std::optional<Strings> query_nvml();

// The devices that CUDA would show, as entries for CUDA_VISIBLE_DEVICES. Like CUDA, this stops at
// the first entry of `visible` that names no device. Without a driver to ask, entries are believed.
Strings usable_gpus(const std::optional<Strings>& uuids, const std::optional<std::string>& visible);

// Whether this machine's GPUs are AMD's.
bool has_rocm();

// Those that this process may use, of either maker.
struct GpuStock {
  struct Gpu {
    std::string entry;     // For CUDA_VISIBLE_DEVICES, or with has_rocm() for ROCR_VISIBLE_DEVICES.
    std::string identity;  // The same, however it was named.
  };
  std::vector<Gpu> gpus;
  bool has_driver = false;  // If not, the variables were believed.
  std::string limit;        // NAME=value, if a variable narrows them down.

  Strings entries() const;
};
GpuStock take_stock_of_gpus();

// GPUs that stay a job's own for as long as its descriptors are open. As with ports, a claim is an
// abstract socket, which the kernel frees if the run dies.
class GpuClaims {
 public:
  // One that is shared only sends others elsewhere while there is a choice.
  enum class Kind : uint8_t { kSole, kShared };

  // Returns at most `count`, the free ones first. Under kSole, none that is another run's own.
  Strings claim(const std::vector<GpuStock::Gpu>& gpus, size_t count, Kind kind);
  // Up to `count` more of the free ones. Whoever misses them is told of `holder`.
  Strings claim_free(size_t count, const std::string& holder);
  std::vector<int> descriptors() const;

 private:
  std::vector<Fd> claims_;
};

// Those that no run has claimed and no process computes on.
struct FreeGpus {
  std::vector<GpuStock::Gpu> gpus;
  Strings holders;  // For each of the others, like "GPU 1 is held by job 1a2b".
};
FreeGpus find_free_gpus();

// A guess that costs nothing, for jobs that ask for no GPU.
bool has_accelerator_devices();

}  // namespace covey
