#pragma once

// Pipelines, sweeps and schedules, among the documents of `server.db`. They change in the same
// transactions as their jobs. Failures throw Error.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/workflow/workflow.h"
#include "runtime/store/database.h"
#include "runtime/store/record.h"

namespace covey {

// What is known of a workflow without a replay. It holds no secret.
struct WorkflowRecord {
  std::string id;  // Its kind, a hyphen, and what a job's id looks like.
  std::string name;
  std::string owner;
  std::string queue;
  std::string target;
  std::string framework;
  std::string file;
  std::string directory;
  int priority = 0;
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> params;
  Instant created;
  std::string snapshot;
  std::optional<SameCode> same_code;

  std::string root;    // The workflow that was submitted, which may be this one.
  std::string parent;  // The pipeline of which it is a step.
  MemberKey key = 0;   // Which step.
  // Only there to hold a job or a sweep until others have succeeded. Users never see it.
  bool is_hidden = false;
  std::string awaits;  // In words, until it is opened.
  std::optional<Sweep> sweep;
  std::optional<WorkflowEnd> end;

  std::string kind() const { return id.substr(0, id.find('-')); }
};

// Of a pipeline or a sweep.
inline bool is_group_id(std::string_view id) {
  return id.size() > 9 && id[id.size() - 9] == '-' &&
         (id.substr(0, id.size() - 9) == PipelinePlan::kType ||
          id.substr(0, id.size() - 9) == SearchPlan::kType);
}

class WorkflowTable {
 public:
  explicit WorkflowTable(Database& database) : database_(database) {}

  // The ids of the workflows whose root has not ended, as SQL.
  static constexpr const char* kUnfinished =
      "SELECT name FROM documents WHERE kind = 'workflow' AND body ->> 'root' IN"
      " (SELECT name FROM documents WHERE kind = 'recipe')";

  void add(const WorkflowRecord& record, const WorkflowPlan& plan);
  void save(const WorkflowRecord& record);
  std::optional<WorkflowRecord> find(const std::string& id);
  WorkflowPlan plan_of(const std::string& id);
  // A parent comes before its steps.
  std::vector<WorkflowRecord> unfinished();
  // Of the pipelines and sweeps that are no step.
  std::optional<WorkflowRecord> newest(const std::optional<std::string>& name,
                                       const std::optional<std::string>& owner);
  Strings sweeps_in(const std::string& pipeline);
  Strings ended_before(Instant time);
  // With those of its sweeps that no other pipeline has.
  void remove(const std::string& id);

  // A step that `rerun` has taken over belongs to both pipelines, and goes with the last of them.
  void share(const std::string& step, const std::string& pipeline);
  // Empty unless it has been taken over.
  Strings pipelines_with(const std::string& step);
  bool is_in_another(const std::string& step, const std::string& pipeline);

  // The journal is kept until the workflow has ended.
  void append(const std::string& id, const WorkflowEvent& event, Instant at);
  void replay(const std::string& id, Workflow& workflow);
  void clear_journal(const std::string& id);

  // What a root's jobs are made from. It has secrets, so it goes when the root ends, with its
  // parts.
  void put_recipe(const std::string& root, const Json& recipe);
  Json recipe_of(const std::string& root);
  void put_part(const std::string& root, const std::string& member, const Json& part);
  Json part_of(const std::string& root, const std::string& member);
  void forget_recipe(const std::string& root);

  // The request that runs it again. Null if that could not be kept without a secret.
  void put_origin(const std::string& id, const Json& request);
  Json origin_of(const std::string& id);

 private:
  void remove_kind(const std::string& kind);

  Database& database_;
};

}  // namespace covey
