#include "server/workflow/layout.h"

#include <unordered_map>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/encoding.h"
#include "job/spec/cron.h"
#include "job/spec/search_space.h"
#include "runtime/store/store.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {

COVEY_JSON_MEMBERS(Caller, user, unix_user, namespaces, admin)
COVEY_JSON_MEMBERS(LatePart, document, patch, sees_this_machine, shares_files, output_folder)

namespace {

// With its specs as UTF-8, which is all that JSON keeps.
Json storable(Node request) {
  const auto decode = [](Node& spec) {
    Diagnostics reported_before;
    if (const auto source = decode_source("spec", spec.text, reported_before))
      spec.text = source->text;
  };
  if (Node* spec = request.find("spec")) decode(*spec);
  if (Node* specs = request.find("specs")) std::ranges::for_each(specs->items, decode);
  return node_to_json(request);
}

std::string in_a_few_words(const Strings& names) {
  constexpr size_t kMostNamed = 3;
  if (names.size() <= kMostNamed) return join(names, " and ");
  return format("{}, {} and {} more", names[0], names[1], names.size() - 2);
}

// The user's, or else this machine's. It is stored, since the next server may have another $TZ.
std::string zone_of(const std::string& variable) {
  for (const std::string& setting : {variable, try_read_link("/etc/localtime").value_or("")}) {
    constexpr std::string_view kFolder = "zoneinfo/";
    const size_t folder = setting.rfind(kFolder);
    std::string name = setting.substr(folder != std::string::npos ? folder + kFolder.size()
                                      : setting.starts_with(':')  ? 1
                                                                  : 0);
    try {
      check_time_zone(name);
      if (!name.empty()) return name;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is rules, and no name.
    }
  }
  return {};
}

class Layout {
 public:
  Layout(Submission& submission, const LayoutTerms& terms)
      : submission_(submission), terms_(terms), request_(storable(terms.request)) {}

  Strings make() && {
    if (submission_.schedule) {
      add_schedule();
    } else {
      add_jobs();
    }
    Strings ids;
    for (auto& [record, plan] : workflows_) {
      record.root = workflows_.front().first.id;
      ids.push_back(record.id);
    }
    submission_.also_write = [earlier = submission_.also_write, workflows = std::move(workflows_),
                              parts = std::move(parts_), origin = origin(), id = submission_.id,
                              recipe = recipe(), reused = terms_.reused,
                              from = terms_.reused_from](Database& database) {
      WorkflowTable table(database);
      const std::string& root = workflows.front().first.id;
      for (const auto& [record, plan] : workflows) table.add(record, plan);
      for (const auto& [member, part] : parts) table.put_part(root, member, part);
      table.put_recipe(root, recipe);
      for (const auto& [name, step] : reused) {
        for (const std::string& pipeline : {from, id}) table.share(step, pipeline);
      }
      if (is_group_id(id) && table.find(id)) table.put_origin(id, origin);
      if (earlier) earlier(database);
    };
    return ids;
  }

 private:
  WorkflowRecord& add(const char* kind, const Applicant& like, WorkflowPlan plan) {
    WorkflowRecord record = workflow_record_for(like.record);
    record.id = format("{}-{}", kind, terms_.new_id());
    record.created = now();
    record.snapshot = submission_.snapshot;
    return workflows_.emplace_back(std::move(record), std::move(plan)).first;
  }

  void add_schedule() {
    Schedule schedule = submission_.schedule.value();
    const Node* environment = terms_.request.find("environment");
    if (schedule.time_zone.empty() && !contains(schedule.cron, "TZ="))
      schedule.time_zone = zone_of(environment != nullptr ? environment->text_at("TZ") : "");
    WorkflowRecord& record =
        add(SchedulePlan::kType, submission_.jobs.front(), SchedulePlan{schedule, now()});
    record.name = submission_.name;
    submission_.id = record.id;
    submission_.jobs.clear();
  }

  void add_jobs() {
    std::vector<Applicant> read = std::exchange(submission_.jobs, {});
    for (const std::string& id : terms_.after) {
      awaited_.push_back(std::ssize(steps_));
      steps_.push_back({"", id, {}, true});
    }
    if (!submission_.steps.empty() || !terms_.after.empty()) {
      WorkflowRecord& pipeline = add(PipelinePlan::kType, read.front(), {});
      pipeline.name = submission_.name;
      pipeline.params = {submission_.params.begin(), submission_.params.end()};
      pipeline.is_hidden = submission_.steps.empty();
      pipeline_ = pipeline.id;
    }
    if (!submission_.steps.empty()) {
      add_steps(std::move(read));
    } else if (!submission_.search) {
      if (submission_.is_sweep) submission_.group = "sweep-" + terms_.new_id();
      for (Applicant& job : read) steps_.push_back({"", hold(std::move(job), awaited_), awaited_});
      submission_.id = submission_.jobs.front().record.id;
    } else if (submission_.trials.document.empty()) {
      add_grid(std::move(read));
    } else {
      submission_.id = add_search(read.front(), *submission_.search, submission_.trials, awaited_);
      steps_.push_back({"", submission_.id, awaited_});
    }
    if (!pipeline_.empty()) workflows_.front().second = PipelinePlan{std::move(steps_)};
  }

  void add_steps(std::vector<Applicant> read) {
    std::unordered_map<std::string, MemberKey> keys;
    for (size_t index = 0; const StepDraft& draft : submission_.steps) {
      Applicant& job = read.at(index++);
      StepPlan step{draft.name};
      for (const std::string& name : draft.after) step.after.push_back(keys.at(name));
      if (draft.after.empty()) step.after = awaited_;
      if (const auto reused = terms_.reused.find(draft.name); reused != terms_.reused.end()) {
        step.id = reused->second;
        step.is_foreign = true;
      } else if (draft.sweep) {
        step.id = add_search(job, *draft.sweep, draft.part, step.after);
      } else {
        job.record.group = pipeline_;
        job.record.step = draft.name;
        step.id = hold(std::move(job), step.after);
        if (!draft.part.document.empty()) parts_[step.id] = draft.part;
      }
      keys[draft.name] = std::ssize(steps_);
      steps_.push_back(std::move(step));
    }
    submission_.id = pipeline_;
    submission_.is_sweep = false;
  }

  std::string describe(const std::vector<MemberKey>& after) const {
    Strings names;
    for (const MemberKey key : after) {
      const StepPlan& step = steps_.at(static_cast<size_t>(key));
      names.push_back(!step.name.empty()     ? "step " + step.name
                      : is_group_id(step.id) ? step.id
                                             : "job " + step.id);
    }
    return after.empty() ? "its pipeline to begin" : in_a_few_words(names);
  }

  std::string hold(Applicant job, const std::vector<MemberKey>& after) {
    job.record.id = terms_.new_id();
    if (!pipeline_.empty()) job.record.awaits = describe(after);
    for (const MemberKey key : after)
      job.record.after.push_back({steps_[static_cast<size_t>(key)].id});
    if (!submission_.steps.empty()) job.record.carry_on.clear();
    return submission_.jobs.emplace_back(std::move(job)).record.id;
  }

  std::string add_search(const Applicant& sample, Sweep sweep, const LatePart& part,
                         const std::vector<MemberKey>& after, Strings given = {}) {
    sweep.trials = static_cast<int>(trial_count(sweep));
    sweep.seed = sweep.seed.value_or(seed_);
    if (sweep.parallel == 0) {
      // Optuna learns only from trials that have ended.
      const int most = sweep.method == SearchMethod::kOptuna ? 8 : 64;
      sweep.parallel = std::clamp(terms_.room_for(sample), 1, most);
    }
    WorkflowRecord& record =
        add(SearchPlan::kType, sample, SearchPlan{sweep, std::move(given), !pipeline_.empty()});
    record.parent = pipeline_;
    record.key = std::ssize(steps_);
    if (!pipeline_.empty()) record.awaits = describe(after);
    // Its values are in its plan, and may be many.
    sweep.params.clear();
    record.sweep = std::move(sweep);
    parts_[record.id] = part;
    return record.id;
  }

  void add_grid(std::vector<Applicant> read) {
    Strings given;
    for (Applicant& job : read) given.push_back(hold(std::move(job), awaited_));
    submission_.id = submission_.group =
        add_search(submission_.jobs.front(), submission_.search.value(), {}, awaited_, given);
    steps_.push_back({"", submission_.id, awaited_});
  }

  // A schedule reads all of its request again for each run.
  Json recipe() const {
    Json request = request_;
    for (const char* key : {"spec", "specs", "patches", "set", "sweep", "parallel", "after"}) {
      if (!submission_.schedule) request.erase(key);
    }
    if (!submission_.steps.empty() && !submission_.schedule) request.erase("name");
    return {{"caller", terms_.caller}, {"request", std::move(request)}};
  }

  Json origin() const {
    if (submission_.has_secret_spec) return nullptr;
    Json request = request_;
    Strings environment;
    for (const auto& [name, value] : request["environment"].items()) {
      if (value.is_string()) environment.push_back(name + "=" + value.get<std::string>());
    }
    request["environment"] = lasting_variables(environment);
    request.erase("files");
    request["after"] = terms_.after;
    request["seed"] = seed_;
    return request;
  }

  Submission& submission_;
  const LayoutTerms& terms_;
  Json request_;
  std::vector<std::pair<WorkflowRecord, WorkflowPlan>> workflows_;  // The root first.
  std::map<std::string, LatePart> parts_;
  std::string pipeline_;
  std::vector<StepPlan> steps_;
  std::vector<MemberKey> awaited_;  // The steps that stand for `after`.
  int seed_ = submission_.seed.value_or(static_cast<int>(random_number() % 1'000'000));
};

}  // namespace

Recipe recipe_from_json(const Json& json) {
  return {json.at("caller").get<Caller>(), node_from_json(json.at("request"))};
}

LatePart part_from_json(const Json& json) {
  return json.is_null() ? LatePart() : json.get<LatePart>();
}

Strings lay_out(Submission& submission, const LayoutTerms& terms) {
  return Layout(submission, terms).make();
}

}  // namespace covey
