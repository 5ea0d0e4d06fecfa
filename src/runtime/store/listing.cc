// How a Store finds and lists jobs, across its index and its job table.

#include <algorithm>
#include <deque>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/diagnostics.h"
#include "runtime/results/file_list.h"
#include "runtime/store/store.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr int kPageSize = 64;

bool matches(const Json& summary, const JobQuery& query) {
  const auto has = [&](const char* key, const std::optional<std::string>& wanted) {
    return !wanted || summary.value(key, Json()) == *wanted;
  };
  const auto has_label = [&](const auto& label) {
    return summary.value("labels", Json::object()).value(label.first, Json()) == label.second;
  };
  const auto has_pair = [&](const std::string& word) {
    const size_t equals = word.find('=');
    const auto is_among = [&](const char* key) {
      return summary.value(key, Json::object()).value(word.substr(0, equals), Json()) ==
             word.substr(equals + 1);
    };
    return equals == std::string::npos || is_among("labels") || is_among("params");
  };
  return (!query.phase || summary.value("state", "") == name_of(*query.phase)) &&
         has("name", query.name) && std::ranges::all_of(query.labels, has_label) &&
         std::ranges::all_of(query.words, has_pair);
}

// The job table does the same for its own.
bool has_plain_words(const IndexRow& run, const JobQuery& query) {
  return std::ranges::all_of(query.words, [&](const std::string& word) {
    return contains(word, "=") || contains(lower(run.name + " " + run.id), lower(word));
  });
}

JobCursor place_of(const IndexRow& row) { return {row.created, row.id}; }
JobCursor place_of(const JobRow& job) { return {job.record.created, job.record.id}; }

// Rows from one source, fetched a page at a time.
template <typename Row>
class Pager {
 public:
  using Fetch = std::function<std::vector<Row>(const std::optional<JobCursor>& after)>;
  Pager(std::optional<JobCursor> after, Fetch fetch)
      : after_(std::move(after)), fetch_(std::move(fetch)) {}

  std::optional<JobCursor> next_place() {
    if (rows_.empty() && !exhausted_) {
      std::ranges::move(fetch_(after_), std::back_inserter(rows_));
      exhausted_ = std::ssize(rows_) < kPageSize;
      if (!rows_.empty()) after_ = place_of(rows_.back());
    }
    return rows_.empty() ? std::nullopt : std::optional(place_of(rows_.front()));
  }

  Row take() {
    Row row = std::move(rows_.front());
    rows_.pop_front();
    return row;
  }

 private:
  std::optional<JobCursor> after_;
  Fetch fetch_;
  std::deque<Row> rows_;
  bool exhausted_ = false;
};

}  // namespace

Json Store::summary_of_run(IndexRow row, const Complaint& complain) {
  if (!exists(dir_of(row.id).record())) {
    index().remove(row.id);
    return nullptr;
  }
  Json summary = Json::parse(row.summary, nullptr, false);
  if (summary.is_object() && summary.contains("labels")) return summary;
  try {
    const JobView job = load_run(row.id);
    summary = summary_json(job, now());
    row.summary = dump(summary);
    if (is_final(job.state.phase)) index().put(row);
    return summary;
  } catch (const Error& error) {
    complain(error.what());
    return nullptr;
  }
}

void Store::list(const JobQuery& query, const Visitor& visit, const Complaint& complain) {
  Pager<IndexRow> runs(query.after, [&](const std::optional<JobCursor>& after) {
    if (query.owner || query.queue || query.group) return std::vector<IndexRow>();
    const IndexRow from{.id = after ? after->id : "",
                        .created = after ? after->created : Instant::max()};
    return index().page(&from, kPageSize);
  });
  Pager<JobRow> submitted(query.after, [&](const std::optional<JobCursor>& after) {
    JobQuery rest = query;
    rest.after = after;
    std::vector<JobRow> page;
    consult_job_table([&](JobTable& jobs) { page = jobs.page(rest, kPageSize); });
    return page;
  });
  while (const auto place = std::max({runs.next_place(), submitted.next_place()})) {
    Json summary;
    if (place != runs.next_place()) {
      summary = summary_json(view_of(submitted.take()), now());
    } else if (IndexRow run = runs.take(); has_plain_words(run, query)) {
      summary = summary_of_run(std::move(run), complain);
    }
    if (summary.is_object() && matches(summary, query) && !visit(summary, *place)) return;
  }
}

std::optional<std::string> Store::newest(const std::optional<std::string>& name,
                                         const Namesakes& among) {
  std::optional<JobCursor> best;
  while (among.with_runs && !best) {
    const auto rows = name ? index().newest_named(*name) : index().page(nullptr, 1);
    if (rows.empty()) break;
    if (exists(dir_of(rows.front().id).record())) {
      best = place_of(rows.front());
    } else {
      index().remove(rows.front().id);  // Its directory was deleted by hand.
    }
  }
  consult_job_table([&](JobTable& jobs) {
    // A pipeline or a search stands for the jobs that it makes.
    if (const auto job = jobs.newest_alone(name, among.owner))
      best = std::max(best, std::optional(place_of(*job)));
    if (const auto group = WorkflowTable(jobs.database()).newest(name, among.owner))
      best = std::max(best, std::optional(JobCursor{group->created, group->id}));
    if (best) return;
    for (const JobRow& job : jobs.page({.name = name, .owner = among.owner}, 1))
      best = {job.record.created, job.record.step.empty() && !job.record.group.empty()
                                      ? job.record.group
                                      : job.record.id};
  });
  return best ? std::optional(best->id) : std::nullopt;
}

std::optional<std::string> Store::try_resolve(const std::string& reference,
                                              const Namesakes& among) {
  constexpr int kMostNamed = 5;
  if (reference.empty()) return std::nullopt;
  if (has(reference) || find_group(reference)) return reference;
  if (auto id = newest(reference == "last" ? std::nullopt : std::optional(reference), among)) {
    return id;
  }
  Strings ids = index().ids_starting_with(reference, kMostNamed);
  std::erase_if(ids, [&](const std::string& id) { return !exists(dir_of(id).record()); });
  consult_job_table([&](JobTable& jobs) {
    std::ranges::move(jobs.ids_starting_with(reference, kMostNamed), std::back_inserter(ids));
  });
  if (ids.size() > 1) {
    throw Error(format("{} is the start of several ids: {}", quote(reference), join(ids, ", ")));
  }
  return ids.empty() ? std::nullopt : std::optional(ids.front());
}

std::string Store::resolve(const std::string& reference, const Namesakes& among) {
  constexpr int kMostCompared = 100;
  if (auto id = try_resolve(reference, among)) return *id;
  if (reference.starts_with(format("{}-", SchedulePlan::kType)))
    throw NoSuchJob(
        format("there is no job {}; for a schedule, use `covey schedule`", quote(reference)));
  Strings names;
  if (among.with_runs) {
    for (const IndexRow& row : index().page(nullptr, kMostCompared)) names.push_back(row.name);
  }
  if (job_table() != nullptr) {
    for (const JobRow& job : job_table()->page({.owner = among.owner}, kMostCompared)) {
      names.push_back(job.record.name);
    }
  }
  if (names.empty()) {
    throw NoSuchJob(format("there is no job {}: none has run yet", quote(reference)));
  }
  const auto near = nearest(reference, names);
  throw NoSuchJob(
      format("there is no job {}; {}", quote(reference),
             near ? format("did you mean {}?", quote(*near)) : "`covey ls` lists them"));
}

std::optional<std::string> Store::user_of_output(const std::string& output) {
  // A path that a user gave has been resolved, and the store's own has not.
  const std::string resolved = absolute_path(output);
  for (const std::string& path : {output, resolved}) {
    if (auto id = job_table() != nullptr ? job_table()->user_of_output(path) : std::nullopt)
      return id;
  }
  for (auto rows = index().page(nullptr, kPageSize); !rows.empty();
       rows = index().page(&rows.back(), kPageSize)) {
    for (const IndexRow& row : rows) {
      const Json summary = summary_of_run(row, [](const std::string&) {});
      const std::string used = summary.is_object() ? summary.value("output", "") : "";
      if (lies_within(used, output) || lies_within(used, resolved)) return row.id;
    }
  }
  return std::nullopt;
}

}  // namespace covey
