#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "core/simulation/summary.h"
#include "job/spec/field.h"
#include "system/os/file.h"

namespace covey {
namespace {

constexpr int kMostSimulatedNodes = 100'000;

Json with_figures(Json object, const WaitFigures& figures) {
  object["jobs"] = figures.jobs;
  object["meanWaitSeconds"] = to_seconds(figures.mean);
  object["medianWaitSeconds"] = to_seconds(figures.median);
  object["p99WaitSeconds"] = to_seconds(figures.p99);
  object["maxWaitSeconds"] = to_seconds(figures.longest);
  object["preemptions"] = figures.preemptions;
  object["preemptedJobs"] = figures.preempted_jobs;
  object["utilisation"] = figures.utilisation;
  return object;
}

Json replay_json(const SimulatedCluster& cluster, const ReplaySummary& summary) {
  Json json = with_figures({{"policy", name_of(cluster.policy)},
                            {"nodes", cluster.nodes},
                            {"gpusPerNode", cluster.gpus_per_node},
                            {"resumable", cluster.resumable},
                            {"makespanSeconds", to_seconds(summary.makespan)}},
                           summary.all);
  for (const auto& [queue, figures] : summary.by_queue) {
    json["byQueue"].push_back(with_figures({{"queue", queue}}, figures));
  }
  for (const auto& [gpus, figures] : summary.by_gpus) {
    json["bySize"].push_back(with_figures({{"gpus", gpus}}, figures));
  }
  return json;
}

// Hours and never days, so that the figures of a column compare at a glance.
std::string format_wait(Duration wait) {
  const auto minutes = wait / std::chrono::minutes(1);
  return minutes < 60 ? format_elapsed(wait) : format("{}h{:02}m", minutes / 60, minutes % 60);
}

Strings figures_row(std::string label, const WaitFigures& figures) {
  return {std::move(label),
          std::to_string(figures.jobs),
          format_wait(figures.mean),
          format_wait(figures.median),
          format_wait(figures.p99),
          format_wait(figures.longest),
          std::to_string(figures.preemptions),
          format("{:.1f}%", 100 * figures.utilisation)};
}

std::string replay_text(const SimulatedCluster& cluster, const ReplaySummary& summary) {
  const auto headings = [](const char* first) {
    return Strings{first, "JOBS",    "MEAN WAIT",   "MEDIAN",
                   "99%", "LONGEST", "PREEMPTIONS", "UTILISATION"};
  };
  std::vector<Strings> queues{headings("QUEUE")};
  for (const auto& [queue, figures] : summary.by_queue) {
    queues.push_back(figures_row(printable(queue), figures));
  }
  std::vector<Strings> sizes{headings("GPUS")};
  for (const auto& [gpus, figures] : summary.by_gpus) {
    sizes.push_back(figures_row(std::to_string(gpus), figures));
  }
  return format("Policy {} on {} of {}, over {}\n{}\n\n{}\n{}\n{}", name_of(cluster.policy),
                counted(cluster.nodes, "node"), counted(cluster.gpus_per_node, "GPU"),
                format_elapsed(summary.makespan),
                cluster.resumable
                    ? "Every job is taken as resumable; with `--resumable no`, none is"
                    : "No job is taken as resumable, so none is preempted",
                format_table({headings(""), figures_row("all", summary.all)}), format_table(queues),
                format_table(sizes));
}

class Simulate final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"TRACE", &path_,
         "CSV with submit_s, duration_s, gpus and perhaps queue and priority; it may be gzipped",
         "", true},
        {"--nodes", &nodes_, "How many nodes the cluster has", "N", true, 1},
        {"--gpus", &gpus_, "GPUs on each node (default 8)", "N", false, 1},
        {"--policy", &policy_, "fair (default) or fifo", "POLICY"},
        {"--resumable", &resumable_,
         "Whether the jobs may be preempted and carry on (default: yes)", "yes|no"},
        json_argument(&json_)};
  }

  int run() override {
    Diagnostics diagnostics;
    const Node name = Node::plain(policy_);
    const auto policy = Field(name, "--policy", diagnostics).choice<Policy>();
    const Node answer = Node::plain(resumable_);
    const auto resumable = Field(answer, "--resumable", diagnostics).boolean();
    print_diagnostics(diagnostics);
    if (diagnostics.has_errors()) return kExitBadInput;
    if (*nodes_ > kMostSimulatedNodes) {
      throw Error(format("--nodes is at most {}, found {}", kMostSimulatedNodes, *nodes_));
    }

    const SimulatedCluster cluster{*nodes_, gpus_.value_or(8), policy.value_or(Policy::kFair),
                                   resumable.value_or(true)};
    const Trace trace = path_ == "-"
                            ? read_trace("<stdin>", read_all(STDIN_FILENO, kMaxTraceBytes + 1))
                            : read_trace(path_, read_file(path_, kMaxTraceBytes + 1));
    const ReplaySummary summary = summarise_replay(trace, cluster, replay(trace, cluster));
    if (json_) {
      print_json(replay_json(cluster, summary));
    } else {
      print_data(replay_text(cluster, summary));
    }
    return kExitSuccess;
  }

 private:
  std::string path_;
  std::optional<int> nodes_;
  std::optional<int> gpus_;
  std::string policy_ = "fair";
  std::string resumable_ = "yes";
  bool json_ = false;
};

}  // namespace

const CommandEntry kSimulateCommand{"simulate", "Replay a trace of jobs through the scheduler",
                                    "  covey simulate trace.csv.gz --nodes 160 --gpus 8\n"
                                    "  covey simulate trace.csv --nodes 4 --policy fifo --json",
                                    make_command<Simulate>};

}  // namespace covey
