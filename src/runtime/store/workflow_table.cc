#include "runtime/store/workflow_table.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "runtime/store/documents.h"

namespace covey {

COVEY_JSON_MEMBERS(WorkflowRecord, id, name, owner, queue, target, framework, file, directory,
                   priority, labels, params, created, snapshot, root, parent, key, is_hidden,
                   awaits, sweep, end, same_code)

namespace {

constexpr const char* kWorkflows = "SELECT body FROM documents WHERE kind = 'workflow'";

std::vector<WorkflowRecord> workflow_records(const std::vector<Strings>& rows) {
  std::vector<WorkflowRecord> records;
  for (const Strings& row : rows) records.push_back(Json::parse(row.at(0)).get<WorkflowRecord>());
  return records;
}

}  // namespace

void WorkflowTable::add(const WorkflowRecord& record, const WorkflowPlan& plan) {
  save(record);
  Documents(database_, "plan").put(record.id, plan_to_json(plan));
}

void WorkflowTable::save(const WorkflowRecord& record) {
  Documents(database_, "workflow").put(record.id, record);
}

std::optional<WorkflowRecord> WorkflowTable::find(const std::string& id) {
  const std::optional<Json> json = Documents(database_, "workflow").get(id);
  return json ? std::optional(json->get<WorkflowRecord>()) : std::nullopt;
}

WorkflowPlan WorkflowTable::plan_of(const std::string& id) {
  const std::optional<Json> json = Documents(database_, "plan").get(id);
  if (!json) throw Error(id + " has been removed");
  return plan_from_json(*json);
}

std::vector<WorkflowRecord> WorkflowTable::unfinished() {
  return workflow_records(database_.run(
      format("{} AND name IN ({}) ORDER BY body ->> 'parent' != '', body ->> 'created'", kWorkflows,
             kUnfinished)));
}

std::optional<WorkflowRecord> WorkflowTable::newest(const std::optional<std::string>& name,
                                                    const std::optional<std::string>& owner) {
  // The origin's name marks those that a user has submitted.
  std::vector<WorkflowRecord> found = workflow_records(
      database_.run(format("{} AND name IN (SELECT name FROM documents WHERE kind = 'origin')"
                           " AND ?1 IN ('', body ->> 'name') AND ?2 IN ('', body ->> 'owner')"
                           " ORDER BY body ->> 'created' DESC LIMIT 1",
                           kWorkflows),
                    {name.value_or(""), owner.value_or("")}));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Strings WorkflowTable::sweeps_in(const std::string& pipeline) {
  Strings ids;
  for (const WorkflowRecord& sweep : workflow_records(
           database_.run(format("{} AND body ->> 'parent' = ?", kWorkflows), {pipeline})))
    ids.push_back(sweep.id);
  return ids;
}

Strings WorkflowTable::ended_before(Instant time) {
  Strings ids;
  database_.each_row(
      "SELECT name FROM documents WHERE kind = 'workflow' AND body ->> '$.end.at' < CAST(? AS "
      "INTEGER) AND name IN (SELECT name FROM documents WHERE kind = 'origin')",
      {std::to_string(time.time_since_epoch().count())},
      [&](Strings& row) { ids.push_back(std::move(row.front())); });
  return ids;
}

void WorkflowTable::remove(const std::string& id) {
  const std::optional<Json> plan = Documents(database_, "plan").get(id);
  for (const Json& step : plan ? plan->value("steps", Json()) : Json()) {
    // What a hidden one has held is there in its own right.
    if (step.value("name", "").empty()) continue;
    const std::string member = step["id"];
    Documents(database_, "pipelines with " + member).remove(id);
    if (is_group_id(member) && pipelines_with(member).empty()) remove(member);
  }
  for (const char* kind : {"workflow", "plan", "origin"}) Documents(database_, kind).remove(id);
}

void WorkflowTable::share(const std::string& step, const std::string& pipeline) {
  Documents(database_, "pipelines with " + step).put(pipeline, Json::object());
}

Strings WorkflowTable::pipelines_with(const std::string& step) {
  Strings ids;
  for (auto& [id, body] : Documents(database_, "pipelines with " + step).all()) ids.push_back(id);
  return ids;
}

bool WorkflowTable::is_in_another(const std::string& step, const std::string& pipeline) {
  return std::ranges::any_of(pipelines_with(step),
                             [&](const std::string& id) { return id != pipeline; });
}

void WorkflowTable::append(const std::string& id, const WorkflowEvent& event, Instant at) {
  Json line = workflow_event_to_json(event);
  line["at"] = at;
  database_.run(
      "INSERT INTO documents SELECT ?1, format('%012d', ifnull(max(name), 0) + 1), ?2"
      " FROM documents WHERE kind = ?1",
      {"journal of " + id, dump(line)});
}

void WorkflowTable::replay(const std::string& id, Workflow& workflow) {
  database_.each_row("SELECT body FROM documents WHERE kind = ? ORDER BY name",
                     {"journal of " + id}, [&](const Strings& row) {
                       const Json line = Json::parse(row.front());
                       if (const auto event = workflow_event_from_json(line))
                         std::ignore = workflow.apply(*event, line.at("at"));
                     });
}

void WorkflowTable::clear_journal(const std::string& id) { remove_kind("journal of " + id); }

void WorkflowTable::put_recipe(const std::string& root, const Json& recipe) {
  Documents(database_, "recipe").put(root, recipe);
}

Json WorkflowTable::recipe_of(const std::string& root) {
  return Documents(database_, "recipe").get(root).value_or(Json());
}

void WorkflowTable::put_part(const std::string& root, const std::string& member, const Json& part) {
  Documents(database_, "part of " + root).put(member, part);
}

Json WorkflowTable::part_of(const std::string& root, const std::string& member) {
  return Documents(database_, "part of " + root).get(member).value_or(Json());
}

void WorkflowTable::forget_recipe(const std::string& root) {
  Documents(database_, "recipe").remove(root);
  remove_kind("part of " + root);
}

void WorkflowTable::put_origin(const std::string& id, const Json& request) {
  Documents(database_, "origin").put(id, request);
}

Json WorkflowTable::origin_of(const std::string& id) {
  return Documents(database_, "origin").get(id).value_or(Json());
}

void WorkflowTable::remove_kind(const std::string& kind) {
  database_.run("DELETE FROM documents WHERE kind = ?", {kind});
}

}  // namespace covey
