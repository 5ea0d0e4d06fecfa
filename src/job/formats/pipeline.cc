#include "job/formats/pipeline.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_reader.h"
#include "job/formats/covey_workflow.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/formats/sweep.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

constexpr size_t kLongestStepName = 63;
constexpr size_t kLongestJobName = 253;

using StepIndex = std::unordered_map<std::string, size_t>;

StepIndex index_of_steps(const std::vector<PipelineStep>& steps) {
  StepIndex index;
  for (const PipelineStep& step : steps) index.emplace(step.name, index.size());
  return index;
}

Strings names_of_steps(const std::vector<PipelineStep>& steps) {
  Strings names;
  for (const PipelineStep& step : steps) names.push_back(step.name);
  return names;
}

std::vector<std::vector<size_t>> followers_of(const std::vector<PipelineStep>& steps) {
  const StepIndex index = index_of_steps(steps);
  std::vector<std::vector<size_t>> followers(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const std::string& name : steps[i].after) {
      if (const auto found = index.find(name); found != index.end())
        followers[found->second].push_back(i);
    }
  }
  return followers;
}

// A step's `roles` say which roles it has. Of the other maps, only these are merged by key.
void lay_over(Node& defaults, const Node& own) {
  for (const Node::Entry& entry : own.entries) {
    Node* const old = defaults.find(entry.key);
    Node::Entry merged = entry;
    const bool are_maps = old != nullptr && old->is_map() && entry.value.is_map();
    if (are_maps && entry.key == "roles") {
      for (Node::Entry& role : merged.value.entries) {
        Node* const base = old->find(role.key);
        if (base == nullptr || !base->is_map() || role.value.is_scalar()) continue;
        lay_over(*base, role.value);
        role.value = *base;
      }
    } else if (are_maps &&
               (entry.key == "env" || entry.key == "params" || entry.key == "labels" ||
                entry.key == "plugins" || entry.key == "resources" ||
                (entry.key == "target" && entry.value.text_at("type") == old->text_at("type")))) {
      std::erase_if(old->entries,
                    [&](const Node::Entry& it) { return entry.value.find(it.key) != nullptr; });
      merged.value.entries.insert(merged.value.entries.begin(), old->entries.begin(),
                                  old->entries.end());
    }
    defaults.erase(entry.key);
    defaults.entries.push_back(std::move(merged));
  }
}

PipelineStep read_step(const Field& entry) {
  PipelineStep step{.name = entry.key(), .document = entry.node(), .place = entry.key_place()};
  if (step.name.empty() || step.name.size() > kLongestStepName ||
      !only_alphanumeric_or(step.name, "_-")) {
    entry.diagnostics().error(step.place, "this cannot name a step",
                              "use up to 63 letters, digits, '_' and '-'");
  }
  if (entry && !entry.is_map()) entry.expected("a job", "write it like {command: python train.py}");
  if (!entry.is_map()) step.document = Node::map(step.place.location);
  step.document.location = step.place.location;
  for (const Field& item : entry["after"].one_or_more()) {
    const std::string name(trim(item.text().value_or("")));
    if (std::ranges::count(step.after, name) > 0) continue;
    step.after.push_back(name);
    step.after_places.push_back(item.place());
  }
  step.document.erase("after");
  for (const char* key : {"steps", "schedule"}) {
    if (entry[key]) entry[key].error("this goes at the top level, for the whole pipeline");
  }
  return step;
}

// Each parameter has to be that of the pipeline or of some step.
void set_step_params(Node& defaults, std::vector<PipelineStep>& steps, const Params& set,
                     Diagnostics& diagnostics) {
  for (const auto& param : set) {
    bool is_known = set_param(defaults, param);
    for (PipelineStep& step : steps) is_known = set_param(step.document, param) || is_known;
    if (is_known) continue;
    diagnostics.error({{}, "--set"}, "the pipeline has no parameter " + quote(param.first),
                      "declare it under `params`");
  }
}

void collect_references(const Node& node, std::vector<StepReference>& references) {
  for (const Node& item : node.items) collect_references(item, references);
  for (const Node::Entry& entry : node.entries) collect_references(entry.value, references);
  for (const std::string& name : params_named_in(node.text)) {
    const Strings parts = split(name, '.');
    const bool is_output = parts.size() == 3 && parts[2] == "output";
    const bool is_param = parts.size() > 3 && parts[2] == "params";
    if ((!is_output && !is_param) || parts[0] != "steps" ||
        std::ranges::count(references, name, &StepReference::name) > 0)
      continue;
    references.push_back({name, parts[1], join(Strings(parts.begin() + 3, parts.end()), ".")});
  }
}

// Finds stand-ins for what steps take from the steps before them.
class StandIns {
 public:
  explicit StandIns(const Job& pipeline)
      : steps_(pipeline.steps),
        index_(index_of_steps(steps_)),
        followers_(followers_of(steps_)),
        params_(steps_.size()) {}

  void note(size_t index, const Job& job) {
    params_[index] = job.params;
    if (job.sweep && !job.sweep->goal) without_best_.push_back(index);
  }

  std::string value_of(const StepReference& reference, size_t user, Diagnostics& found) {
    const Place& place = steps_[user].place;
    const std::string written = format("${{{{ {} }}}}", reference.name);
    const auto source = index_.find(reference.step);
    if (source == index_.end()) {
      found.error(place, format("{} names no step", written),
                  suggest(reference.step, names_of_steps(steps_)));
    } else if (!comes_after(user, source->second)) {
      found.error(place, format("uses {}, but does not wait for that step", written),
                  format("add {} to its `after`", reference.step));
    } else if (std::ranges::count(without_best_, source->second) > 0) {
      found.error(place, format("uses {}, but that sweep has no best run", written),
                  "give the sweep a `goal`, like {minimize: val_loss}");
    } else if (reference.param.empty()) {
      return "/output/of/" + reference.step;
    } else {
      const Params& params = params_[source->second];
      const auto param = std::ranges::find(params, reference.param, &Params::value_type::first);
      if (param != params.end()) return param->second;
      found.error(place, format("uses {}, but that step has no such parameter", written));
    }
    return "1";
  }

 private:
  bool comes_after(size_t user, size_t source) {
    if (std::ranges::count(steps_[user].after, steps_[source].name) > 0) return true;
    const auto [reached, is_new] = reached_.try_emplace(source, steps_.size());
    for (std::vector<size_t> open(is_new ? 1 : 0, source); !open.empty();) {
      const size_t step = open.back();
      open.pop_back();
      for (const size_t follower : followers_[step]) {
        if (!reached->second[follower]) open.push_back(follower);
        reached->second[follower] = true;
      }
    }
    return reached->second[user];
  }

  const std::vector<PipelineStep>& steps_;
  StepIndex index_;
  std::vector<std::vector<size_t>> followers_;
  std::vector<Params> params_;
  std::vector<size_t> without_best_;
  std::unordered_map<size_t, std::vector<bool>> reached_;
};

}  // namespace

Job read_pipeline(Node document, const Params& set, Diagnostics& diagnostics) {
  const Field root(document, "", diagnostics);
  const Field listed = root["steps"];
  std::vector<PipelineStep> steps;
  if (listed.node().entries.size() > kMaxSteps) {
    listed.error("has more than the limit of 10,000 steps");
  } else if (!listed.is_map() || listed.node().entries.empty()) {
    listed.error("has to be a map of names to jobs",
                 "write it like `steps: {prepare: {command: python prepare.py}}`");
  } else {
    for (const Field& entry : listed.entries()) steps.push_back(read_step(entry));
  }
  if (root["sweep"]) root["sweep"].error("is for one job", "put it in the step that it varies");
  document.erase("steps");
  document.erase("sweep");
  if (weight_of(document) * steps.size() > 8 * kMaxExpandedBytes) {
    diagnostics.error({document.location},
                      "the steps, each with a copy of the defaults, are past the limit of 256 MiB");
    steps.clear();
  }
  check_step_order(steps, diagnostics);
  set_step_params(document, steps, set, diagnostics);

  Node own = Node::map(document.location);
  for (const Node::Entry& entry : document.entries) {
    for (const char* key : {"name", "params", "after", "schedule", "workdir", "queue"}) {
      if (entry.key == key) own.entries.push_back(entry);
    }
  }
  Job pipeline = read_covey(std::move(own), {}, diagnostics);
  for (const char* key : {"name", "after", "schedule"}) document.erase(key);
  pipeline.steps = std::move(steps);
  pipeline.document = std::make_shared<const Node>(std::move(document));
  return pipeline;
}

std::vector<size_t> steps_in_order(const std::vector<PipelineStep>& steps) {
  const std::vector<std::vector<size_t>> followers = followers_of(steps);
  std::vector<size_t> awaited(steps.size());
  for (const auto& some : followers) {
    for (const size_t follower : some) ++awaited[follower];
  }
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (awaited[i] == 0) ready.push(i);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t follower : followers[order.back()]) {
      if (--awaited[follower] == 0) ready.push(follower);
    }
  }
  return order;
}

void check_step_order(const std::vector<PipelineStep>& steps, Diagnostics& diagnostics) {
  const StepIndex index = index_of_steps(steps);
  for (const PipelineStep& step : steps) {
    for (size_t i = 0; i < step.after.size() && !diagnostics.full(); ++i) {
      if (index.contains(step.after[i])) continue;
      diagnostics.error(step.after_places.at(i), "there is no step " + quote(step.after[i]),
                        suggest(step.after[i], names_of_steps(steps)));
    }
  }
  std::vector<bool> is_ordered(steps.size());
  for (const size_t step : steps_in_order(steps)) is_ordered[step] = true;
  const auto stuck = std::find(is_ordered.begin(), is_ordered.end(), false);
  if (stuck == is_ordered.end()) return;
  // Each step that is left waits for another that is, so following them leads into a cycle.
  Strings path;
  std::vector<bool> is_on_path(steps.size());
  Place last;
  auto step = static_cast<size_t>(stuck - is_ordered.begin());
  while (!is_on_path[step]) {
    is_on_path[step] = true;
    const Strings& after = steps[step].after;
    const auto next = std::ranges::find_if(after, [&](const std::string& name) {
      return index.contains(name) && !is_ordered[index.at(name)];
    });
    path.push_back(steps[step].name);
    last = steps[step].after_places.at(static_cast<size_t>(next - after.begin()));
    step = index.at(*next);
  }
  path.erase(path.begin(), std::ranges::find(path, steps[step].name));
  if (path.size() > 10) {
    path.resize(10);
    path.back() = "...";
  }
  diagnostics.error(last,
                    format("the steps form a cycle: {} after {}", join(path, " after "), path[0]),
                    "take one of them out of an `after`");
}

Node step_document(const Job& pipeline, const PipelineStep& step) {
  Node document = pipeline.document ? *pipeline.document : Node::map();
  document.location = step.document.location;
  const std::string start(
      first_characters(pipeline.name, (kLongestJobName - kLongestStepName) / 4));
  document.at("name") = Node::string(escape_params(start) + "-" + step.name, document.location);
  lay_over(document, step.document);
  return document;
}

Node pipeline_document(const Job& pipeline) {
  Node document = pipeline.document ? *pipeline.document : Node::map();
  document.at("name") = Node::string(escape_params(pipeline.name));
  if (pipeline.schedule)
    document.at("schedule") = node_from_json(write_schedule(*pipeline.schedule));
  if (!pipeline.after.empty()) document.at("after") = node_from_json(pipeline.after);
  Node& steps = document.at("steps") = Node::map();
  for (const PipelineStep& step : pipeline.steps) {
    steps.entries.push_back({step.name, {}, step.document});
    if (!step.after.empty()) steps.entries.back().value.at("after") = node_from_json(step.after);
  }
  return document;
}

std::vector<StepReference> step_references(const Node& document) {
  std::vector<StepReference> references;
  collect_references(document, references);
  return references;
}

void read_steps(const Job& pipeline, const StepTaker& take) {
  StandIns stand_ins(pipeline);
  for (const size_t index : steps_in_order(pipeline.steps)) {
    const PipelineStep& step = pipeline.steps[index];
    Diagnostics found;
    Node document = step_document(pipeline, step);
    Params known;
    for (const StepReference& reference : step_references(document))
      known.emplace_back(reference.name, stand_ins.value_of(reference, index, found));
    Job job = read_covey(std::move(document), {}, found, known);
    job.directory = pipeline.directory;
    stand_ins.note(index, job);
    if (!take(step, std::move(job), known, found)) return;
  }
}

}  // namespace covey
