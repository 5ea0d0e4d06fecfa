#pragma once

// A plugin wires one framework, or one general service, into a job. To add one, write a file with
// a Plugin and add its factory to registry.cc.

#include <memory>
#include <string>

#include "job/frameworks/gang.h"
#include "job/frameworks/plan.h"
#include "job/frameworks/site.h"
#include "job/frameworks/wiring.h"
#include "job/spec/field.h"

namespace covey {

class Plugin {
 public:
  virtual ~Plugin() = default;

  // Reads the plugin's options, checks the job's roles and fills in their defaults.
  virtual void configure(const Field& options, Job& job) = 0;

  // In rank order. Only a framework's plugin has any.
  virtual Strings training_roles() const { return {}; }

  // True if the role needs no command, because the plugin knows what it does.
  virtual bool runs(const Role& /*role*/) const { return false; }

  // How many ranks a launcher of the user's has room for, in a job with no training role.
  virtual int slots(const Job& /*job*/) const { return 0; }

  // What a process does with the GPUs that it sees, unless the script says otherwise.
  virtual GpuHabit gpu_habit() const { return GpuHabit::kUnknown; }

  // True if one replica starts the processes of the others, as mpirun does.
  virtual bool launches_remotely() const { return false; }

  virtual void add_files(const Gang& /*gang*/, Site& /*site*/, PlannedFiles& /*files*/) const {}

  // Sets the variables of one replica, and may add processes to it.
  virtual void wire(Wiring& wiring) const = 0;
};

}  // namespace covey
