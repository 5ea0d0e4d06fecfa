// How a WorkflowRunner makes and releases jobs: steps, trials and scheduled runs.

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/pipeline.h"
#include "job/spec/search_space.h"
#include "runtime/results/file_list.h"
#include "runtime/store/own_directory.h"
#include "server/queue/request_fields.h"
#include "server/workflow/runner.h"
#include "system/os/system.h"
#include "targets/host/python_path.h"
#include "targets/order.h"

namespace covey {

Receipt WorkflowRunner::admit(Submission submission, LayoutTerms terms) {
  dispatcher_.try_out(submission);
  std::set<std::string> chosen;
  terms.new_id = [&] {
    std::string id = dispatcher_.unused_id();
    while (!chosen.insert(id).second) id = dispatcher_.unused_id();
    return id;
  };
  terms.room_for = [this](const Applicant& job) { return dispatcher_.room_for(job); };
  Strings made;
  if (submission.is_workflow()) {
    made = lay_out(submission, terms);
  } else {
    submission.id = submission.jobs.front().record.id = terms.new_id();
    if (submission.is_sweep) submission.id = submission.group = "sweep-" + terms.new_id();
  }
  if (terms.on_named) terms.on_named(submission);
  Receipt receipt = dispatcher_.submit(std::move(submission));
  // If this fails, they are in the table all the same.
  is_stale_ = true;
  for (const std::string& id : receipt.is_repeat ? Strings() : made) load(table_.find(id).value());
  is_stale_ = false;
  return receipt;
}

void WorkflowRunner::submit_member(Open& open, MemberKey key) {
  if (!open.workflow.heeds(MemberSubmitted{key}, now())) return;
  const std::string id = open.workflow.members().at(key).id;
  try {
    if (!id.empty()) {
      release(open, key);
    } else if (std::holds_alternative<SearchPlan>(open.plan)) {
      make_trial(open, key);
    } else {
      make_run(open, key);
    }
  } catch (const DatabaseError&) {
    throw;
  } catch (const Error& error) {
    // A job that is stored has an end of its own, which is then heard like any other.
    if (!id.empty()) dispatcher_.refuse_held(id, error.what());
    if (id.empty()) record(open, MemberRefused{key, error.what()});
  }
}

const Recipe& WorkflowRunner::recipe_of(const Open& open) {
  std::optional<Recipe>& recipe = open_.at(open.record.root).recipe;
  if (!recipe) recipe = recipe_from_json(table_.recipe_of(open.record.root));
  return *recipe;
}

std::optional<EarlierJob> WorkflowRunner::awaited_in_place(const Open& pipeline,
                                                           const std::string& id) {
  auto& known = open_.at(pipeline.record.id).in_place;
  if (!known.contains(id)) {
    const Node* variables = recipe_of(pipeline).request.find("environment");
    const std::string root = variables != nullptr ? variables->text_at(kSnapshotOfVariable) : "";
    known.emplace(id, as_job_in_own_directory(store_, id, pipeline.record, root));
  }
  return known.at(id);
}

WorkflowRunner::Inputs WorkflowRunner::inputs_of(const Open& open, MemberKey key,
                                                 const LatePart& part, const std::string& target) {
  if (!std::holds_alternative<PipelinePlan>(open.plan)) {
    return open.record.parent.empty()
               ? Inputs()
               : inputs_of(open_.at(open.record.parent), open.record.key, part, target);
  }
  const std::vector<StepPlan>& steps = std::get<PipelinePlan>(open.plan).steps;
  const std::map<MemberKey, WorkflowMember>& members = open.workflow.members();
  Inputs inputs;
  std::set<MemberKey> seen;
  // A sweep with no best run passes on what it was given.
  for (std::deque<MemberKey> ahead(steps.at(static_cast<size_t>(key)).after.begin(),
                                   steps.at(static_cast<size_t>(key)).after.end());
       !ahead.empty(); ahead.pop_front()) {
    if (!seen.insert(ahead.front()).second) continue;
    const StepPlan& step = steps.at(static_cast<size_t>(ahead.front()));
    const Strings& results = members.at(ahead.front()).results;
    const std::optional<EarlierJob> in_place =
        step.is_foreign && step.name.empty() ? awaited_in_place(open, step.id) : std::nullopt;
    if (in_place) inputs.after.push_back(*in_place);
    for (const std::string& id : results) {
      if (!in_place || id != in_place->id) inputs.after.push_back({id, step.name});
    }
    if (results.empty()) ahead.insert(ahead.end(), step.after.begin(), step.after.end());
  }
  if (!contains(part.document, "steps.")) return inputs;
  for (const StepReference& reference : step_references(parse_document(part.document))) {
    const Strings& results = members.at(open.step_keys.at(reference.step)).results;
    const auto job = results.empty() ? std::nullopt : store_.job_table()->find(results.front());
    if (!job) throw Error(format("the job of step {} has been removed", reference.step));
    const JobRecord& earlier = job->record;
    std::string value = earlier.output;
    const bool is_in_sight =
        value.starts_with('/') &&
        (part.sees_this_machine || (part.shares_files && earlier.target == target));
    if (!reference.param.empty()) {
      const auto param = earlier.params.find(reference.param);
      value = param != earlier.params.end() ? param->second : "";
    } else if (!is_in_sight) {
      value = format("{}/{}/{}", kWorkdirMark, kInputsFolder, reference.step);
      inputs.copied.push_back({earlier.id, reference.step, earlier.output});
    }
    inputs.known.emplace_back(reference.name, std::move(value));
  }
  return inputs;
}

Submission WorkflowRunner::read_again(const Open& open, const LatePart& part, const Params& point,
                                      const Inputs& inputs) {
  const Recipe& recipe = recipe_of(open);
  return read_late_part(recipe.request, recipe.caller, snapshots_, dispatcher_.queue_targets(),
                        part, point, inputs.known);
}

// Doing this twice does no harm, so it needs no transaction of its own.
void WorkflowRunner::release(Open& open, MemberKey key) {
  const std::string id = open.workflow.members().at(key).id;
  if (const auto nested = open_.find(id); nested != open_.end()) {
    record(nested->second, WorkflowOpened{});
  } else if (const auto job = store_.job_table()->find(id); job && !job->record.awaits.empty()) {
    const LatePart part = part_from_json(table_.part_of(open.record.root, id));
    Inputs inputs = inputs_of(open, key, part, job->record.target);
    std::optional<Applicant> again;
    if (!part.document.empty()) again = std::move(read_again(open, part, {}, inputs).jobs.at(0));
    dispatcher_.release(id, std::move(again), std::move(inputs.after), std::move(inputs.copied));
  }
  record(open, MemberSubmitted{key, id});
}

void WorkflowRunner::make_trial(Open& search, MemberKey key) {
  const Sweep& sweep = std::get<SearchPlan>(search.plan).sweep;
  if (!search.part)
    search.part = part_from_json(table_.part_of(search.record.root, search.record.id));
  const std::optional<Params> point =
      sweep.method == SearchMethod::kOptuna ? ask_optuna(search, key) : point_of(sweep, key);
  if (!point) {
    search.unsampled.insert(key);
    return;
  }
  const Inputs inputs = inputs_of(search, key, *search.part, search.record.target);
  Submission submission = read_again(search, *search.part, *point, inputs);
  JobRecord& trial = submission.jobs.at(0).record;
  trial.id = dispatcher_.unused_id();
  trial.group = search.record.id;
  trial.same_code = search.record.same_code;
  trial.after = inputs.after;
  trial.inputs = inputs.copied;
  if (!search.record.parent.empty()) trial.carry_on.clear();
  const MemberSubmitted event{key, trial.id, *point};
  const Instant at = now();
  submission.is_accepted = true;
  submission.also_write = [&](Database& database) {
    WorkflowTable(database).append(search.record.id, event, at);
  };
  dispatcher_.submit(std::move(submission));
  queue_effects(search, search.workflow.apply(event, at));
  watch(search, key);
}

std::optional<Params> WorkflowRunner::ask_optuna(Open& search, MemberKey key) {
  const Sweep& sweep = std::get<SearchPlan>(search.plan).sweep;
  if (!search.unsampled.empty() && *search.unsampled.begin() < key) return std::nullopt;
  if (!search.sampler) {
    const LatePart& part = search.part.value();
    const Submission sample = read_again(search, part, point_of(sweep, 0),
                                         inputs_of(search, key, part, search.record.target));
    const auto context = Json::parse(sample.context).get<SubmissionContext>();
    const JobRecord& job = sample.jobs.at(0).record;
    search.sampler =
        std::make_unique<Sampler>(sweep, key,
                                  Sampler::User{context.unix_user, context.environment,
                                                job.directory, python_in(job.command)});
  }
  try {
    return search.sampler->point_for(key, search.workflow);
  } catch (const Error&) {
    // One that has worked was most likely killed, and another can take over.
    if (!std::exchange(search.sampler, nullptr)->has_answered()) throw;
    return std::nullopt;
  }
}

void WorkflowRunner::make_run(Open& schedule, MemberKey key) {
  Recipe recipe = recipe_of(schedule);
  if (!Tokens(store_.job_table()->database(), store_.home()).admits(recipe.caller)) {
    throw Error(format("{} no longer has a token with the rights that made this schedule",
                       recipe.caller.user));
  }
  recipe.request.at("labels").at(kScheduleLabel) = Node::string(schedule.record.id);
  recipe.request.at("labels").at(kScheduledForLabel) = Node::string(std::to_string(key));
  Submission submission =
      read_submission(recipe.request, recipe.caller, snapshots_, dispatcher_.queue_targets());
  submission.schedule.reset();
  MemberSubmitted event{key};
  const Instant at = now();
  submission.also_write = [&](Database& database) {
    WorkflowTable(database).append(schedule.record.id, event, at);
  };
  admit(std::move(submission), {.caller = recipe.caller,
                                .request = recipe.request,
                                .on_named = [&](const Submission& named) { event.id = named.id; }});
  queue_effects(schedule, schedule.workflow.apply(event, at));
  watch(schedule, key);
}

}  // namespace covey
