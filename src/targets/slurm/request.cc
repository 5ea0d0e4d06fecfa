#include "targets/slurm/request.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/format.h"

namespace covey {
namespace {

using std::chrono::ceil;
using std::chrono::minutes;
using std::chrono::seconds;

// For passing the warning on, and for asking to be requeued.
constexpr seconds kWindUp{5};
// Slurm may send its warning this much too soon.
constexpr minutes kEarlyWarning{1};
constexpr seconds kLongestWarning{65'535};

void check_grace(const Job& job, const SlurmRequest& request, std::optional<Duration> limit,
                 Diagnostics& diagnostics) {
  if (!limit || request.warning < *limit) return;
  diagnostics.error(
      job.where("gracePeriod"),
      format("leaves no time to run within a time limit of {}", format_duration(*limit)),
      "shorten it, or ask for more time");
}

// The value of the last `start` among the further options.
std::optional<std::string> further_value(const SlurmOptions& options, std::string_view start) {
  std::optional<std::string> value;
  for (const std::string& option : options.sbatch) {
    if (option.starts_with(start)) value = option.substr(start.size());
  }
  return value;
}

int further_count(const SlurmOptions& options, std::string_view start) {
  return static_cast<int>(std::clamp<int64_t>(
      parse_integer(further_value(options, start).value_or("")).value_or(0), 0, UINT16_MAX));
}

bool is_in_partition(const NodeOffer& offer, const Strings& wanted) {
  return wanted.empty() ? offer.is_default : std::ranges::count(wanted, offer.partition) > 0;
}

// Slurm counts every thread as a CPU, but not for a job that uses only some of each core.
void keep_usable_threads(std::vector<NodeOffer>& offers, const SlurmOptions& options) {
  const std::string hint = further_value(options, "--hint=").value_or("");
  const int threads = contains(hint, "nomultithread") || contains(hint, "_bound")
                          ? 1
                          : further_count(options, "--threads-per-core=");
  for (NodeOffer& offer : offers) {
    if (threads > 0 && offer.cores > 0)
      offer.cpus = static_cast<int>(std::min<int64_t>(offer.cpus, int64_t{offer.cores} * threads));
  }
}

// Leaves the nodes of the job's partitions, once each. Returns their longest time limit.
std::optional<Duration> keep_partition(std::vector<NodeOffer>& offers, const Job& job,
                                       const SlurmOptions& options, Diagnostics& diagnostics) {
  const Strings wanted = split(options.partition, ',');
  std::set<std::string> known;
  for (const NodeOffer& offer : offers) known.insert(offer.partition);
  for (const std::string& name : wanted) {
    if (known.contains(name)) continue;
    diagnostics.error(place_of_option(job, "partition"), "Slurm has no partition " + quote(name),
                      suggest(name, Strings(known.begin(), known.end())));
  }
  std::erase_if(offers, [&](const NodeOffer& offer) { return !is_in_partition(offer, wanted); });
  Duration longest{};
  for (const NodeOffer& offer : offers)
    longest = std::max(longest, offer.max_time.value_or(Duration::max()));
  std::set<std::string> seen;
  std::erase_if(offers, [&](const NodeOffer& offer) { return !seen.insert(offer.name).second; });
  return offers.empty() || longest == Duration::max() ? std::nullopt : std::optional(longest);
}

int64_t tasks_on(const NodeOffer& offer, const Component& component, const std::string& gpu_type) {
  int64_t tasks = offer.cpus / component.cpus;
  if (component.gpus > 0) tasks = std::min<int64_t>(tasks, offer.gpus(gpu_type) / component.gpus);
  // A cluster that does not count memory says that each node has 1 MiB.
  if (component.memory_mib > 0 && offer.memory_mib > 1)
    tasks = std::min(tasks, offer.memory_mib / component.memory_mib);
  return tasks;
}

std::string describe_size(int64_t cpus, int64_t memory_mib, int gpus) {
  std::string text = counted(cpus, "CPU");
  if (memory_mib > 0) text += ", " + format_memory(memory_mib << 20);
  return text + " and " + counted(gpus, "GPU");
}

// The fewest nodes that hold the component, or 0 if all of them do not.
int fewest_nodes(const Component& component, const Job& job, const SlurmOptions& options,
                 const std::vector<NodeOffer>& offers, Diagnostics& diagnostics) {
  std::vector<int64_t> room;
  NodeOffer most;
  int most_gpus = 0;
  for (const NodeOffer& offer : offers) {
    room.push_back(tasks_on(offer, component, options.gpu_type));
    most.cpus = std::max(most.cpus, offer.cpus);
    most.memory_mib = std::max(most.memory_mib, offer.memory_mib);
    most_gpus = std::max(most_gpus, offer.gpus(options.gpu_type));
  }
  std::ranges::sort(room, std::greater{});
  int64_t held = 0;
  for (int count = 0; const int64_t tasks : room) {
    ++count;
    held += tasks;
    if (held >= component.tasks) return count;
  }
  const Role& role = job.roles[component.roles.front()];
  const std::string each = describe_size(component.cpus, component.memory_mib, component.gpus);
  const std::string& partition = offers.front().partition;
  if (held == 0) {
    diagnostics.error(
        job.where_in(role, "resources"), format("no node of partition {} has {}", partition, each),
        format("the most on one node is {}{}", describe_size(most.cpus, most.memory_mib, most_gpus),
               options.gpu_type.empty() ? "" : " of type " + options.gpu_type));
  } else {
    diagnostics.error(job.where_in(role, "replicas"),
                      format("the job has {} with {} each, and partition {} can hold {}",
                             counted(component.tasks, "replica"), each, partition, held),
                      "ask for fewer, or choose another `partition`");
  }
  return 0;
}

bool has_option(const SlurmOptions& options, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(options.sbatch, [&](const std::string& option) {
    return std::ranges::any_of(starts,
                               [&](std::string_view start) { return option.starts_with(start); });
  });
}

bool narrows_nodes(const SlurmOptions& options) {
  return !options.constraint.empty() ||
         has_option(options,
                    {"--exclude=", "--reservation=", "--constraint=", "--gres=", "--tmp="});
}

void check_further_options(const Job& job, const SlurmRequest& request, const SlurmOptions& options,
                           Diagnostics& diagnostics) {
  const bool states_memory = std::ranges::any_of(
      request.components, [](const Component& each) { return each.memory_mib > 0; });
  if (states_memory && has_option(options, {"--mem=", "--mem-per-"}))
    diagnostics.error(place_of_option(job, "sbatch"),
                      "asks for memory, and so do the roles' `resources`", "keep one of the two");
  if (has_option(options, {"--cpus-per-gpu="}) &&
      std::ranges::any_of(request.components, [](const Component& each) {
        return each.gpus > 0 && !each.has_open_cpus;
      })) {
    diagnostics.error(place_of_option(job, "sbatch"),
                      "asks for CPUs, and so do the roles' `resources`", "keep one of the two");
  }
  if (request.components.size() > 1 && has_option(options, {"--nodelist=", "--nodes="}))
    diagnostics.error(place_of_option(job, "sbatch"),
                      "chooses nodes, which roles of different sizes cannot share",
                      "use --exclude or `constraint`");
}

void fit_nodes(SlurmRequest& request, const Job& job, const SlurmOptions& options,
               const std::vector<NodeOffer>& offers, Diagnostics& diagnostics) {
  std::vector<int> fewest;
  int needed = 0;
  for (Component& component : request.components) {
    int64_t held = 0;
    for (const NodeOffer& offer : offers) held += tasks_on(offer, component, options.gpu_type);
    if (component.least_tasks > 0 && held >= component.least_tasks) {
      component.tasks = static_cast<int>(std::min<int64_t>(component.tasks, held));
    }
    fewest.push_back(fewest_nodes(component, job, options, offers, diagnostics));
    needed += fewest.back();
  }
  // Slurm would accept it, and never start it.
  if (needed > std::ssize(offers)) {
    diagnostics.error(job.where("roles"),
                      format("roles of different sizes cannot share a node, so these need {}, and "
                             "partition {} has {}",
                             counted(needed, "node"), offers.front().partition, offers.size()),
                      "give roles the same `resources`");
  }
  int64_t spare = std::ranges::count_if(offers, &NodeOffer::takes_jobs) - needed;
  for (size_t index = 0; Component & component : request.components) {
    const int least = fewest[index++];
    if (component.nodes == 0) continue;
    const int64_t suitable = std::ranges::count_if(offers, [&](const NodeOffer& offer) {
      return offer.takes_jobs() && tasks_on(offer, component, options.gpu_type) > 0;
    });
    const int64_t more =
        std::max<int64_t>(std::min({int64_t{component.tasks - least}, suitable - least, spare}), 0);
    component.nodes = least + static_cast<int>(more);
    if (narrows_nodes(options)) component.least_nodes = least;
    spare -= more;
  }
}

}  // namespace

SlurmRequest request_for_job(const Job& job, const SlurmOptions& options,
                             Diagnostics& diagnostics) {
  SlurmRequest request{.warning =
                           std::min(ceil<seconds>(job.grace_period) + kWindUp, kLongestWarning)};
  const bool chooses_nodes =
      !options.pack && !has_option(options, {"--nodes=", "--nodelist=", "--ntasks-per-node="});
  for (size_t index = 0; index < job.roles.size(); ++index) {
    const Role& role = job.roles[index];
    if (role.replicas == 0) continue;
    const Component own{
        .cpus = cpus_per_replica(role),
        .memory_mib = (role.resources.memory_bytes + (1 << 20) - 1) >> 20,
        .gpus = role.resources.gpus,
        .image = options.container == ImageRunner::kPyxis ? job.image_of(role) : std::string()};
    auto alike = std::ranges::find_if(request.components, [&](const Component& other) {
      return other.cpus == own.cpus && other.memory_mib == own.memory_mib &&
             other.gpus == own.gpus && other.image == own.image;
    });
    if (alike == request.components.end()) alike = request.components.insert(alike, own);
    alike->roles.push_back(index);
    alike->tasks += role.replicas;
    if (chooses_nodes) alike->nodes = alike->tasks;
    if (own.gpus > 0 && role.resources.cpu_millis == 0) alike->has_open_cpus = true;
  }
  take_default_cpus(request, options, {}, {});
  if (const Role* elastic = job.elastic_role()) {
    request.outlives_nodes = true;
    Component& first = request.components.front();
    if (request.components.size() == 1 && chooses_nodes) {
      first.least_tasks = first.tasks - elastic->replicas + elastic->elastic.value().min;
    }
  }
  if (options.time_limit) request.time_limit = ceil<minutes>(*options.time_limit);
  if (job.timeout) {
    // Long enough for the timeout to come before the warning.
    const minutes enough = ceil<minutes>(*job.timeout + request.warning) + kEarlyWarning;
    request.time_limit = std::min(request.time_limit.value_or(enough), enough);
  }
  check_grace(job, request, request.time_limit, diagnostics);
  check_further_options(job, request, options, diagnostics);
  return request;
}

void take_default_cpus(SlurmRequest& request, const SlurmOptions& options,
                       const std::vector<NodeOffer>& offers,
                       const std::map<std::string, int>& defaults) {
  const auto default_of = [&](const std::string& partition) {
    const auto found = defaults.find(defaults.contains(partition) ? partition : "");
    return found == defaults.end() ? 0 : found->second;
  };
  // The job may land in any of its partitions.
  std::set<int> counts;
  for (const Strings wanted = split(options.partition, ','); const NodeOffer& offer : offers) {
    if (is_in_partition(offer, wanted)) counts.insert(default_of(offer.partition));
  }
  const int asked = further_count(options, "--cpus-per-gpu=");
  const int64_t each = asked > 0 ? asked : counts.empty() ? default_of("") : *counts.begin();
  for (Component& component : request.components) {
    const auto given = static_cast<int>(std::clamp<int64_t>(each * component.gpus, 1, UINT16_MAX));
    if (!component.has_open_cpus || (given < component.cpus && asked == 0)) continue;
    component.cpus = given;
    component.leaves_cpus = true;
  }
}

void fit_request(SlurmRequest& request, const Job& job, const SlurmOptions& options,
                 std::vector<NodeOffer> offers, Diagnostics& diagnostics) {
  const std::optional<Duration> longest = keep_partition(offers, job, options, diagnostics);
  // With no default partition, the site's own rules choose one.
  if (offers.empty()) return;
  keep_usable_threads(offers, options);
  if (longest && options.time_limit > longest) {
    diagnostics.error(place_of_option(job, "timeLimit"),
                      format("is over the {} that partition {} allows", format_duration(*longest),
                             offers.front().partition),
                      "ask for less: at the limit a `resumable` job is requeued, and carries on");
  }
  if (longest && request.time_limit > longest) request.time_limit = ceil<minutes>(*longest);
  check_grace(job, request, longest, diagnostics);
  fit_nodes(request, job, options, offers, diagnostics);
}

}  // namespace covey
