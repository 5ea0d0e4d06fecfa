#pragma once

// How each family of controllers marks and wires its pods.

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "base/json_fwd.h"

namespace covey {

// Whose conventions a job's objects follow. kSupervised is `covey run`, and the rest the operator.
enum class Family : uint8_t {
  kKubeflow,
  kMpiExec,
  kMpiSsh,
  kTrainer,
  kVolcano,
  kCovey,
  kSupervised
};

// A label, an annotation or both.
struct PodMark {
  enum Use : uint8_t { kLabel = 1, kAnnotation = 2, kSelector = 4 };

  const char* key;
  const char*
      value;  // A leading `$` names one of the MarkValues. Without that one, it is left off.
  unsigned uses = kLabel;
};
using MarkValues = std::map<std::string, std::string>;

// The containers that get the main process's variables.
enum class Wired : uint8_t { kMain, kContainers, kInitContainersToo };

struct Conventions {
  std::span<const PodMark> marks;
  Wired wired = Wired::kMain;
  // Upstream's variables go last and win. Covey's go first, for the job's own to refer to.
  bool is_native = false;
  const char* usual_restart_policy = "";  // Empty: the kind's.
  bool has_service_per_pod = false;
  bool cleans_running_pods = false;  // When the job ends, unless it says otherwise.
  // What follows the job's name in those of an MPI job's ConfigMap and Secret.
  const char* mpi_config = "-config";
  const char* mpi_keys = "-ssh";
};

const Conventions& conventions_of(Family family);
// Those with that use, as an object.
Json marks_of(const Conventions& conventions, const MarkValues& values, PodMark::Use use);

}  // namespace covey
