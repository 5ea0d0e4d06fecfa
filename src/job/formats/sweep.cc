#include "job/formats/sweep.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

bool sets(const Params& params, const std::string& name) {
  return std::ranges::count(params, name, &Params::value_type::first) > 0;
}

// The last parameter varies fastest.
Params point_of(const Sweep& sweep, size_t number) {
  Params point(sweep.params.size());
  for (size_t axis = point.size(); axis-- > 0;) {
    const auto& [name, values] = sweep.params[axis];
    point[axis] = {name, values[number % values.size()]};
    number /= values.size();
  }
  return point;
}

size_t size_of(const Sweep& sweep) {
  size_t jobs = 1;
  for (const auto& [name, values] : sweep.params) {
    if (values.empty()) throw Error(format("the sweep has no values for {}", quote(name)));
    jobs *= values.size();
    if (jobs > kMaxSweepJobs) throw Error("the sweep makes more than the limit of 100,000 jobs");
  }
  return jobs;
}

Params joined(Params first, const Params& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

void narrow_sweep(Job& job, const Params& set) {
  if (!job.sweep) return;
  std::erase_if(job.sweep->params, [&](const auto& axis) { return sets(set, axis.first); });
  if (job.sweep->params.empty()) job.sweep.reset();
}

std::optional<Sweep> read_sweep_jobs(const JobReader& read, const Params& set, const Sweep& asked,
                                     const std::function<bool(Job)>& take) {
  size_of(asked);
  Params trial = set;
  for (auto& [name, value] : point_of(asked, 0)) {
    if (sets(trial, name)) throw Error(format("parameter {} is given twice", quote(name)));
    trial.emplace_back(name, value);
  }
  std::optional<Job> first = read(trial);
  if (!first) return std::nullopt;
  Sweep sweep{.parallel =
                  asked.parallel > 0 || !first->sweep ? asked.parallel : first->sweep->parallel};
  narrow_sweep(*first, trial);
  if (first->sweep) sweep.params = first->sweep->params;
  sweep.params.insert(sweep.params.end(), asked.params.begin(), asked.params.end());
  if (sweep.params.empty()) {
    take(std::move(*first));
    return std::nullopt;
  }
  for (size_t number = 0, size = size_of(sweep); number < size; ++number) {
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
  return sweep;
}

}  // namespace covey
