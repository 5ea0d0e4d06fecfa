#pragma once

// The fields of `target` for Slurm.

#include <csignal>
#include <optional>
#include <string>

#include "job/spec/job.h"
#include "targets/remote/settings.h"

namespace covey {

enum class ImageRunner : uint8_t { kNone, kApptainer, kPyxis };
constexpr auto names_of(ImageRunner) { return enum_names("none", "apptainer", "pyxis"); }

struct SlurmOptions {
  std::string partition;
  std::string account;
  std::string qos;
  std::string constraint;
  std::string gpu_type;
  Strings sbatch;  // Each `--name` or `--name=value`.
  Strings setup;
  bool pack = false;

  std::optional<Duration> time_limit;
  bool requeue = true;  // Never for a job that is not resumable.
  int max_requeues = 20;
  int warning_signal = SIGTERM;

  ImageRunner container = ImageRunner::kNone;
  std::string mpi = "pmix";
  std::string interface;
  std::string shared_dir;
  std::string executable;
  std::string login;
  SshSettings ssh;
  Duration poll_interval = std::chrono::seconds(5);
};

SlurmOptions read_slurm_options(const Job& job, Diagnostics& diagnostics);

// Where an option was written, or else the job's `target`.
Place place_of_option(const Job& job, std::string_view key);

}  // namespace covey
