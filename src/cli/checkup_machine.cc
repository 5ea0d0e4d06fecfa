#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/format.h"
#include "cli/checkup.h"
#include "job/formats/jsonnet/evaluator.h"
#include "runtime/store/job_table_file.h"
#include "runtime/store/store.h"
#include "server/rest/pages.h"
#include "system/os/capture.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "system/os/view.h"
#include "targets/host/container.h"
#include "targets/host/gpus.h"

namespace covey {
namespace {

constexpr const char* kPythonSurvey =
#include "python_survey_text.h"
    ;

std::optional<std::string> program_on_path(const std::string& name) {
  return find_program(name, get_env("PATH").value_or(""));
}

bool is_networked(const std::string& path) {
  constexpr std::array<uint64_t, 4> kNfsLustreGpfsCifs{0x6969, 0x0bd00bd0, 0x47504653, 0xff534d42};
  struct statfs facts{};
  return statfs(path.c_str(), &facts) == 0 &&
         std::ranges::count(kNfsLustreGpfsCifs, static_cast<uint64_t>(facts.f_type)) > 0;
}

Finding examine_store() {
  const std::string elsewhere = "set COVEY_HOME to another directory";
  try {
    const std::string home = Store(default_home()).home();
    std::string nearest = home;
    while (!exists(nearest) && nearest.size() > 1) nearest = parent_of(nearest);
    if (!is_directory(nearest) || access(nearest.c_str(), W_OK) != 0)
      return {"store", Health::kBroken, home + " cannot be written", elsewhere};
    if (!has_room(nearest))
      return {"store", Health::kWarning, "the disk of " + home + " is nearly full",
              "`covey rm` makes room; or " + elsewhere};
    if (is_networked(nearest)) {
      return {"store", Health::kWarning, home + " is on a network file system",
              "use it from one machine at a time, since SQLite cannot be shared between them"};
    }
    return {"store", Health::kOk, home};
  } catch (const Error& error) {
    return {"store", Health::kBroken, error.what(), elsewhere};
  }
}

Finding examine_job_table() {
  const char* topic = "server-db";
  try {
    const std::string home = default_home();
    if (!has_had_job_table(home))
      return {topic, Health::kAbsent, "no server has run on this store", "the first one makes it"};
    const std::optional<std::string> damage = find_job_table_damage(home);
    if (!damage) return {topic, Health::kOk, home + "/server.db"};
    return {topic, Health::kBroken, *damage,
            "with a backup: `covey server stop`, move server.db* away, and put the backup in its "
            "place. Without: `covey server reset` sets the file aside and starts with no submitted "
            "jobs, queues, templates or users' tokens. Outputs, logs and the jobs of `covey run` "
            "are not affected"};
  } catch (const Error& error) {
    return {topic, Health::kBroken, error.what(), "see whether this user can read and write it"};
  }
}

Finding examine_gpus() {
  const std::optional<Strings> all = query_nvml();
  if (!all && has_accelerator_devices())
    return {"gpus", Health::kWarning, "there is a device, and no NVIDIA driver answers",
            "see whether `nvidia-smi` works"};
  if (!all || all->empty())
    return {"gpus", Health::kAbsent, "none", "--no-gpu runs a job that asks for some"};
  const Strings usable = usable_gpus(all, get_env("CUDA_VISIBLE_DEVICES"));
  const std::string text = format("{} of {} can be used", usable.size(), all->size());
  if (!usable.empty()) return {"gpus", Health::kOk, text};
  return {"gpus", Health::kWarning, text, "unset CUDA_VISIBLE_DEVICES"};
}

Finding examine_shared_memory() {
  constexpr int64_t kEnough = int64_t{512} << 20;
  struct statfs facts{};
  statfs("/dev/shm", &facts);
  const int64_t size = static_cast<int64_t>(facts.f_blocks) * facts.f_bsize;
  const std::string text = "/dev/shm has " + format_size(size);
  if (size >= kEnough) return {"shared-memory", Health::kOk, text};
  return {"shared-memory", Health::kWarning, text + ", which data loaders may fill",
          "in a container, pass --shm-size=8g"};
}

Finding examine_python() {
  const auto plain = program_on_path("python");
  const auto python = plain ? plain : program_on_path("python3");
  if (!python)
    return {"python", Health::kAbsent, "none is on PATH",
            "activate the environment that has your framework"};
  Strings words;
  try {
    const Captured said = capture({{*python, "-c", kPythonSurvey}, current_environment(), "/"}, {},
                                  {std::chrono::seconds(30), 4096});
    words = split(trim(said.output), ' ');
  } catch (const Error& error) {
    return {"python", Health::kWarning, error.what(), "activate another environment"};
  }
  if (words.empty())
    return {"python", Health::kWarning, *python + " is no working Python 3",
            "activate another environment"};
  const std::string modules = join(std::span(words).subspan(1), ", ");
  const std::string text =
      format("{} {}, with {}", *python, words.front(), modules.empty() ? "no framework" : modules);
  if (modules.empty())
    return {"python", Health::kWarning, text,
            "activate the environment that has yours, or `pip install torch`"};
  return {"python", Health::kOk, text,
          plain ? "" : "there is no `python`, so write `python3` in commands"};
}

Finding presence_of(const std::string& topic, const std::optional<std::string>& found,
                    const std::string& absence, const std::string& advice) {
  return found ? Finding{topic, Health::kOk, *found}
               : Finding{topic, Health::kAbsent, absence, advice};
}

Finding examine_views() {
  const auto refusal = why_views_are_forbidden();
  if (!refusal) return {"volumes", Health::kOk, "local jobs can have volumes and pod host names"};
  return {"volumes", Health::kAbsent, *refusal,
          "allow unprivileged user namespaces, or use --container"};
}

Finding examine_jsonnet() {
  try {
    within_jsonnet_limits([] { return evaluate_jsonnet({"doctor", "1"}); });
    return {"jsonnet", Health::kOk, "Jsonnet and ksonnet files can be read"};
  } catch (const Error& error) {
    return {"jsonnet", Health::kAbsent, "its files cannot be read", error.what()};
  }
}

}  // namespace

std::vector<Finding> examine_machine() {
  return {{"machine", Health::kOk,
           format("{}, {} of memory", counted(usable_cpus(), "CPU"), format_size(usable_memory()))},
          examine_store(),
          examine_job_table(),
          examine_gpus(),
          examine_shared_memory(),
          examine_python(),
          presence_of("mpi", program_on_path("mpirun"), "no mpirun is on PATH",
                      "install Open MPI or MPICH for `framework: mpi`"),
          presence_of("containers", find_container_engine(), "neither podman nor docker is on PATH",
                      "install one for --container"),
          examine_views(),
          examine_jsonnet(),
          presence_of("dashboard",
                      has_dashboard() ? std::optional("`covey ui` opens it") : std::nullopt,
                      "this build has none", "install npm, and run `make build` again")};
}

}  // namespace covey
