#include "targets/host/machine.h"

#include <algorithm>
#include <cerrno>

#include "base/format.h"
#include "job/spec/limits.h"
#include "job/spec/objects.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/host/gpu_share.h"
#include "targets/host/pod_survey.h"

namespace covey {
namespace {

class Survey {
 public:
  Survey(const Job& job, Severity obstacles, Diagnostics& diagnostics)
      : job_(job), obstacles_(obstacles), diagnostics_(diagnostics) {}

  void check_workdirs() {
    if (job_.code && job_.code->mount_path.empty()) return;
    for (const Role& role : job_.roles) {
      // An earlier role may be there to make it.
      if (!role.depends_on.empty() || is_directory(job_.workdir_of(role))) continue;
      obstacle(role.workdir.empty() ? job_.where("workdir") : job_.where_in(role, "workdir"),
               "there is no directory " + quote(job_.workdir_of(role)),
               "a relative workdir starts at the job's file");
    }
  }

  void check_cpu_and_memory() {
    const int64_t cpu = total(&Resources::cpu_millis);
    if (cpu > 0 && cpu > int64_t{usable_cpus()} * 1000) {
      diagnostics_.warning(first_asking(&Resources::cpu_millis, "cpu"),
                           format("the job asks for {:g} CPUs and this machine has {}; they will "
                                  "be shared",
                                  static_cast<double>(cpu) / 1000, usable_cpus()));
    }
    const int64_t memory = total(&Resources::memory_bytes);
    if (memory > 0 && memory > usable_memory()) {
      const auto gibibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); };
      diagnostics_.warning(
          first_asking(&Resources::memory_bytes, "memory"),
          format("the job asks for {:.1f} GiB of memory and this machine has {:.1f}",
                 gibibytes(memory), gibibytes(usable_memory())));
    }
  }

  Secrets read_secrets(const Allotment* allotment) {
    Secrets secrets;
    read_secrets(job_.env, allotment, secrets);
    for (const Role& role : job_.roles) {
      read_secrets(role.env, allotment, secrets);
      for (const Companion& companion : role.setup.companions)
        read_secrets(companion.env, allotment, secrets);
    }
    return secrets;
  }

  void read_secrets(const Env& env, const Allotment* allotment, Secrets& secrets) {
    for (const EnvVar& variable : env) {
      const std::pair key(variable.source, variable.value);
      if (!variable.is_secret() || secrets.contains(key)) continue;
      const bool was_sent = allotment != nullptr && variable.source == EnvSource::kFromFile;
      const auto value =
          was_sent ? allotment->secret_files.at(variable.value) : read_secret(variable);
      if (!value) continue;
      if (value->size() + variable.name.size() >= kMaxArgumentBytes ||
          value->find('\0') != std::string::npos) {
        obstacle(variable.place, "this secret is not text of at most 128 KiB",
                 "pass the file's path instead");
      }
      secrets[key] = *value;
    }
  }

  void check_unsupported(const RunOptions& options) {
    if (!job_.output.claim.empty() && !options.volumes.contains(job_.output.claim)) {
      diagnostics_.note(
          job_.where("output.claim"),
          "claims exist on Kubernetes only; here the job gets a directory of its own");
    }
    if (job_.sweep) {
      obstacle(
          job_.where("sweep"), "a sweep is several jobs, and this command is for one",
          "`covey submit` runs them all; for one of them, give each of its parameters with --set");
    }
  }

 private:
  std::optional<std::string> read_secret(const EnvVar& variable) {
    if (variable.source == EnvSource::kFromEnv) {
      auto value = get_env(variable.value);
      if (!value)
        obstacle(variable.place, quote(variable.value) + " is not set", "export it first");
      return value;
    }
    if (variable.source == EnvSource::kSecret) {
      const Strings parts = split(variable.value, '/');
      const auto data = parts.empty() ? std::nullopt : object_data(job_, "Secret", parts.front());
      if (data && data->contains(parts.back())) return data->at(parts.back());
      // The same file then works on a laptop.
      auto value = get_env(variable.name);
      if (!value) {
        obstacle(
            variable.place,
            quote(variable.value) + " is in a Kubernetes Secret or ConfigMap, and not in this file",
            format("export {} to stand in for it", variable.name));
      }
      return value;
    }
    const std::string path = variable.value.starts_with("~/")
                                 ? get_env("HOME").value_or("~") + variable.value.substr(1)
                                 : job_.absolute(variable.value);
    auto value = try_read_file(path, kMaxArgumentBytes + 1);
    if (!value) {
      obstacle(variable.place, format("cannot read {}: {}", quote(path), error_text(errno)));
      return std::nullopt;
    }
    // Editors and `echo` end a file with a line break that is no part of the secret.
    if (value->ends_with('\n')) value->pop_back();
    if (value->ends_with('\r')) value->pop_back();
    if (value->starts_with("\uFEFF")) value->erase(0, 3);
    return value;
  }

  template <typename Amount>
  int64_t total(Amount Resources::* amount) const {
    int64_t sum = 0;
    for (const Role& role : job_.roles) sum += int64_t{role.replicas} * (role.resources.*amount);
    return sum;
  }

  template <typename Amount>
  Place first_asking(Amount Resources::* amount, const std::string& name) const {
    const auto asks = [&](const Role& role) { return role.resources.*amount > 0; };
    return job_.where_in(*std::ranges::find_if(job_.roles, asks), "resources." + name);
  }

  void obstacle(Place place, std::string message, std::string hint = {}) {
    diagnostics_.add({obstacles_, std::move(place), std::move(message), std::move(hint)});
  }

  const Job& job_;
  Severity obstacles_;
  Diagnostics& diagnostics_;
};

}  // namespace

void drop_gpus(Job& job) {
  for (Role& role : job.roles) role.resources.gpus = 0;
}

MachineShare survey_machine(const Gang& gang, const RunOptions& options, Severity obstacles,
                            Diagnostics& diagnostics) {
  Survey survey(gang.job, obstacles, diagnostics);
  survey.check_unsupported(options);
  survey.check_workdirs();
  MachineShare share;
  if (!options.queued) {
    survey.check_cpu_and_memory();
    if (!options.hides_gpus) share_gpus(gang, obstacles, share, diagnostics);
  }
  if (options.hides_gpus) share.gpus.emplace();
  if (options.allotment) share.gpus = options.allotment->gpus;
  if (options.allotment && share.gpus && !share.gpus->empty()) claim_allotted_gpus(share);
  share.secrets = survey.read_secrets(options.allotment ? &*options.allotment : nullptr);
  survey_pods(gang, options, obstacles, share, diagnostics);
  return share;
}

Secrets read_secrets(const Job& job, Diagnostics& diagnostics,
                     const std::optional<Allotment>& allotment) {
  return Survey(job, Severity::kError, diagnostics).read_secrets(allotment ? &*allotment : nullptr);
}

}  // namespace covey
