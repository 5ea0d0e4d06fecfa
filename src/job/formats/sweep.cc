#include "job/formats/sweep.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_workflow.h"
#include "job/spec/limits.h"
#include "job/spec/search_space.h"

namespace covey {
namespace {

bool sets(const Params& params, const std::string& name) {
  return std::ranges::count(params, name, &Params::value_type::first) > 0;
}

Params joined(Params first, const Params& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

void narrow_sweep(Job& job, const Params& set) {
  if (!job.sweep) return;
  std::erase_if(job.sweep->params, [&](const SweepParam& param) { return sets(set, param.name); });
  if (job.sweep->params.empty()) job.sweep.reset();
}

bool set_param(Node& document, const Params::value_type& param) {
  const auto has = [&](const Node* owner) {
    const Node* params = owner != nullptr ? owner->find("params") : nullptr;
    return params != nullptr && params->find(param.first) != nullptr;
  };
  const bool is_swept = has(document.find("sweep"));
  if (!is_swept && !has(&document)) return false;
  document.at("params").at(param.first) = Node::string(param.second);
  if (!is_swept) return true;
  Node& swept = document.at("sweep").at("params");
  swept.erase(param.first);
  if (swept.entries.empty()) document.erase("sweep");
  return true;
}

Node sweep_document(const Job& job, const Params& set) {
  Node document = *job.document;
  for (const auto& param : set) set_param(document, param);
  document.at("sweep") = node_from_json(write_sweep(job.sweep.value()));
  if (!document.at("name").is_scalar()) document.at("name") = Node::string(escape_params(job.name));
  return document;
}

std::optional<Job> read_with_sweep(const JobReader& read, const Params& set, const Sweep& asked) {
  Params trial = set;
  for (const SweepParam& param : asked.params) {
    if (param.values.empty())
      throw Error(format("the sweep has no values for {}", quote(param.name)));
    if (sets(trial, param.name))
      throw Error(format("parameter {} is given twice", quote(param.name)));
    trial.emplace_back(param.name, param.values.front());
  }
  std::optional<Job> job = read(trial);
  if (!job) return job;
  if (!job->steps.empty() && (!asked.params.empty() || asked.parallel > 0))
    throw Error("a pipeline cannot be swept as a whole; give one of its steps a `sweep`");
  Sweep sweep = job->sweep.value_or(Sweep());
  std::erase_if(sweep.params, [&](const SweepParam& param) { return sets(trial, param.name); });
  sweep.params.insert(sweep.params.end(), asked.params.begin(), asked.params.end());
  if (asked.parallel > 0) sweep.parallel = asked.parallel;
  if (trial_count(sweep) > kMaxSweepJobs)
    throw Error("the sweep makes more than the limit of 100,000 jobs");
  job->sweep = sweep.params.empty() ? std::nullopt : std::optional(std::move(sweep));
  return job;
}

void read_grid_jobs(const JobReader& read, const Params& set, const Sweep& sweep,
                    const std::function<bool(Job)>& take) {
  for (int64_t number = 0, size = trial_count(sweep); number < size; ++number) {
    const Params point = point_of(sweep, number);
    std::optional<Job> job = read(joined(set, point));
    if (!job) break;
    job->sweep.reset();
    // A ksonnet component or a template does not list its own.
    for (const auto& param : point) {
      if (!sets(job->params, param.first) && is_parameter_name(param.first))
        job->params.push_back(param);
    }
    if (!take(std::move(*job))) break;
  }
}

}  // namespace covey
