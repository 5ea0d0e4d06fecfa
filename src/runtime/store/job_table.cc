#include "runtime/store/job_table.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/json.h"
#include "core/lifecycle/lifecycle.h"
#include "runtime/store/job_table_file.h"
#include "runtime/store/workflow_table.h"

namespace covey {

COVEY_JSON_ENUM(Intent)
COVEY_JSON_MEMBERS(Grant, since, boot, gpus, intent, reason, size, cause)

namespace {

constexpr const char* kGranted = "Leased";
// Queued, as users see it, and not to be started.
constexpr const char* kHeld = "Held";

std::string phase_column(const JobRow& job) {
  if (job.grant) return kGranted;
  return job.state.phase == Phase::kQueued && !job.is_in_queue()
             ? kHeld
             : std::string(name_of(job.state.phase));
}

// An index keeps rows with one value in the order of their tickets, so a page needs no sorting.
constexpr std::array kSchema{
    "CREATE TABLE jobs (ticket INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT, owner TEXT,"
    " queue TEXT, sweep TEXT, phase TEXT, submission INTEGER, output TEXT, ended INTEGER,"
    " lease TEXT, claim TEXT, state TEXT, record TEXT, spec TEXT, secret_spec TEXT, source TEXT)",
    "CREATE INDEX jobs_by_phase ON jobs (phase)",
    "CREATE INDEX jobs_by_name ON jobs (name)",
    "CREATE INDEX jobs_by_owner ON jobs (owner)",
    "CREATE INDEX jobs_by_queue ON jobs (queue)",
    "CREATE INDEX jobs_by_sweep ON jobs (sweep) WHERE sweep IS NOT NULL",
    "CREATE INDEX jobs_by_output ON jobs (output) WHERE output IS NOT NULL",
    "CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended IS NOT NULL",
    "CREATE INDEX jobs_of_submarine ON jobs (ticket) WHERE source != ''",
    "CREATE TABLE submissions (ticket INTEGER PRIMARY KEY, open INTEGER, snapshot TEXT,"
    " context TEXT)",
    "CREATE TABLE receipts (owner TEXT, key TEXT, digest TEXT, id TEXT, created INTEGER,"
    " PRIMARY KEY (owner, key)) WITHOUT ROWID",
    "CREATE TABLE documents (kind TEXT, name TEXT, body TEXT, PRIMARY KEY (kind, name))",
};

std::string micros(Instant time) { return std::to_string(time.time_since_epoch().count()); }

JobRow job_from(const Strings& row, const Database& database) {
  try {
    JobRow job{parse_integer(row[0]).value_or(0), Json::parse(row[1]).get<JobRecord>()};
    job.state =
        row[2].empty() ? Lifecycle(job.record.charter).state() : Json::parse(row[2]).get<State>();
    if (!row[3].empty()) job.grant = Json::parse(row[3]).get<Grant>();
    return job;
  } catch (const Json::exception&) {
    database.report_damage(format("row {} of its jobs cannot be read", row[0]));
  }
}

void narrow_by_text(const JobQuery& query, std::string& condition, Strings& arguments) {
  const auto want_pair = [&](const std::string& name, const std::string& value) {
    condition += " AND instr(record, ?)";
    arguments.push_back(dump(name) + ":" + dump(value));
  };
  for (const auto& [name, value] : query.labels) want_pair(name, value);
  for (const std::string& word : query.words) {
    if (const size_t equals = word.find('='); equals != std::string::npos) {
      want_pair(word.substr(0, equals), word.substr(equals + 1));
      continue;
    }
    condition +=
        " AND instr(lower(name || ' ' || id || ' ' || owner || ' ' || queue || ' ' ||"
        " ifnull(sweep, '')), ?)";
    arguments.push_back(lower(word));
  }
}

Strings first_column(const std::vector<Strings>& rows) {
  Strings values;
  for (const Strings& row : rows) values.push_back(row.at(0));
  return values;
}

}  // namespace

JobTable::JobTable(const std::string& home) : database_(open_job_table(home, create_tables)) {
  // A commit does not wait for the disk. The server syncs the log itself, outside its lock.
  database_.run("PRAGMA synchronous = NORMAL");
  database_.run("PRAGMA secure_delete = ON");
}

void JobTable::create_tables(Database& database) {
  for (const char* statement : kSchema) database.run(statement);
}

void JobTable::verify_rows() {
  database_.each_row("SELECT ticket, record, state, lease FROM jobs", {},
                     [&](const Strings& row) { job_from(row, database_); });
  for (const char* broken :
       {"SELECT 'the spec of job ' || id FROM jobs WHERE NOT json_valid(spec) OR NOT "
        "json_valid(claim)",
        "SELECT 'submission ' || ticket FROM submissions WHERE NOT json_valid(context)",
        "SELECT 'a ' || kind FROM documents WHERE NOT json_valid(body)"}) {
    database_.each_row(broken, {}, [&](const Strings& row) {
      database_.report_damage(row[0] + " cannot be read");
    });
  }
}

std::vector<JobRow> JobTable::select(const std::string& condition, const Strings& arguments) {
  std::vector<JobRow> jobs;
  database_.each_row("SELECT ticket, record, state, lease FROM jobs " + condition, arguments,
                     [&](const Strings& row) { jobs.push_back(job_from(row, database_)); });
  return jobs;
}

std::optional<JobRow> JobTable::find(const std::string& id) {
  std::vector<JobRow> jobs = select("WHERE id = ?", {id});
  return jobs.empty() ? std::nullopt : std::optional(std::move(jobs.front()));
}

JobRow JobTable::at(int64_t ticket) {
  return std::move(select("WHERE ticket = ?", {std::to_string(ticket)}).at(0));
}

bool JobTable::has(const std::string& id) {
  return !database_.run("SELECT 1 FROM jobs WHERE id = ?", {id}).empty();
}

JobDocuments JobTable::documents(int64_t ticket) {
  auto rows = database_.run("SELECT claim, spec, secret_spec, source FROM jobs WHERE ticket = ?",
                            {std::to_string(ticket)});
  if (rows.empty()) return {};
  Strings& row = rows.front();
  return {std::move(row[0]), std::move(row[1]), std::move(row[2]), std::move(row[3])};
}

std::vector<JobRow> JobTable::page(const JobQuery& query, int size) {
  Strings groups;
  if (query.group) {
    if (query.group->starts_with(PipelinePlan::kType))
      groups = WorkflowTable(database_).sweeps_in(*query.group);
    groups.push_back(*query.group);
  }
  const auto with_phase = [&](const std::optional<std::string>& phase) {
    std::string index;
    std::string condition = "WHERE ticket < ?";
    Strings arguments{micros(query.after ? query.after->created : Instant::max())};
    // From the least selective to the most: the last one's index is used.
    for (const auto& [column, value] :
         {std::pair("queue", query.queue), std::pair("owner", query.owner),
          std::pair("phase", phase), std::pair("name", query.name)}) {
      if (!value) continue;
      index = format("INDEXED BY jobs_by_{} ", column);
      condition += format(" AND {} = ?", column);
      arguments.push_back(*value);
    }
    if (!groups.empty()) {
      index = "INDEXED BY jobs_by_sweep ";
      condition +=
          groups.size() == 1 ? " AND sweep = ?" : " AND sweep IN (SELECT value FROM json_each(?))";
      arguments.push_back(groups.size() == 1 ? groups.front() : dump(groups));
    }
    narrow_by_text(query, condition, arguments);
    if (phase == kGranted) index = "INDEXED BY jobs_by_phase ";
    arguments.push_back(std::to_string(size));
    return select(index + condition + " ORDER BY ticket DESC LIMIT ?", arguments);
  };
  if (!query.phase) return with_phase(std::nullopt);
  // Both from one version of the file, or a job that changes in between is missed or doubled.
  database_.run("BEGIN");
  std::vector<JobRow> jobs;
  try {
    jobs = with_phase(std::string(name_of(*query.phase)));
    std::ranges::move(with_phase(kGranted), std::back_inserter(jobs));
    if (query.phase == Phase::kQueued)
      std::ranges::move(with_phase(kHeld), std::back_inserter(jobs));
  } catch (const Error&) {
    database_.run("COMMIT");
    throw;
  }
  database_.run("COMMIT");
  std::ranges::sort(jobs, std::greater{}, &JobRow::ticket);
  if (std::ssize(jobs) > size) jobs.resize(static_cast<size_t>(size));
  return jobs;
}

Strings JobTable::ids_starting_with(const std::string& prefix, int most) {
  return first_column(database_.run("SELECT id FROM jobs WHERE id >= ? AND id < ? LIMIT ?",
                                    {prefix, prefix + "~", std::to_string(most)}));
}

std::vector<JobRow> JobTable::waiting_in(const std::string& queue, int most) {
  return select("INDEXED BY jobs_by_phase WHERE phase = ? AND queue = ? ORDER BY ticket LIMIT ?",
                {std::string(name_of(Phase::kQueued)), queue, std::to_string(most)});
}

Strings JobTable::ids_in_group(const std::string& group) {
  return first_column(
      database_.run("SELECT id FROM jobs WHERE sweep = ? ORDER BY ticket", {group}));
}

std::vector<JobRow> JobTable::rows_in_group(const std::string& group) {
  return select("WHERE sweep = ? ORDER BY ticket", {group});
}

bool JobTable::has_open_job_in(const std::string& group) {
  return !database_
              .run(
                  "SELECT 1 FROM jobs WHERE sweep = ? AND ended IS NULL ORDER BY ticket DESC LIMIT "
                  "1",
                  {group})
              .empty();
}

std::map<Phase, int64_t> JobTable::count_group(const std::string& group) {
  std::map<Phase, int64_t> counts;
  for (const Strings& row :
       database_.run("SELECT phase, count(*) FROM jobs WHERE sweep = ? GROUP BY phase", {group})) {
    counts[enum_named<Phase>(row[0]).value_or(Phase::kRunning)] +=
        parse_integer(row[1]).value_or(0);
  }
  return counts;
}

std::optional<JobRow> JobTable::newest_alone(const std::optional<std::string>& name,
                                             const std::optional<std::string>& owner) {
  std::string condition =
      "WHERE NOT EXISTS (SELECT 1 FROM documents WHERE kind = 'workflow' AND documents.name = "
      "sweep)";
  Strings arguments;
  for (const auto& [column, value] : {std::pair("name", name), std::pair("owner", owner)}) {
    if (value) condition += format(" AND {} = ?", column);
    if (value) arguments.push_back(*value);
  }
  std::vector<JobRow> jobs = select(condition + " ORDER BY ticket DESC LIMIT 1", arguments);
  return jobs.empty() ? std::nullopt : std::optional(std::move(jobs.front()));
}

std::optional<std::string> JobTable::user_of_output(const std::string& output) {
  // '0' is the character after '/'.
  const auto rows =
      database_.run("SELECT id FROM jobs WHERE output = ? OR (output > ? AND output < ?) LIMIT 1",
                    {output, output + "/", output + "0"});
  return rows.empty() ? std::nullopt : std::optional(rows.front().front());
}

std::vector<JobRow> JobTable::users_of_output_since(const std::string& output, Instant time) {
  return select("WHERE output = ? AND (ended IS NULL OR ended > ?)", {output, micros(time)});
}

std::optional<std::string> JobTable::open_job_starting_with(const std::string& id) {
  const auto rows = database_.run(
      "SELECT id FROM jobs WHERE ended IS NULL AND (instr(record, ?) OR"
      " instr(record, ?)) LIMIT 1",
      {R"("workdir_from":")" + id + '"', R"({"id":")" + id + '"'});
  return rows.empty() ? std::nullopt : std::optional(rows.front().front());
}

std::string JobTable::snapshot_of(const std::string& id) {
  const auto rows = database_.run(
      "SELECT snapshot FROM submissions WHERE ticket = (SELECT submission FROM jobs WHERE id = ?)",
      {id});
  return rows.empty() ? "" : rows.front().front();
}

Strings JobTable::ended_before(Instant time, int most) {
  return first_column(
      database_.run(format("SELECT id FROM jobs WHERE ended < ? AND ifnull(sweep, '') NOT IN ({})"
                           " ORDER BY ended LIMIT ?",
                           WorkflowTable::kUnfinished),
                    {micros(time), std::to_string(most)}));
}

void JobTable::add_submission(int64_t first_ticket, size_t jobs, const std::string& context,
                              const std::string& snapshot) {
  database_.run("INSERT INTO submissions VALUES (?, ?, ?, ?)",
                {std::to_string(first_ticket), std::to_string(jobs), snapshot, context});
}

void JobTable::add(const JobRow& job, const JobDocuments& documents, int64_t first_ticket,
                   bool has_own_output) {
  const JobRecord& record = job.record;
  database_.run(
      "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, NULLIF(?, ''), ?, ?, NULLIF(?, ''), NULL, NULL, ?,"
      " NULL, ?, ?, ?, ?)",
      {std::to_string(job.ticket), record.id, record.name, record.owner, record.queue, record.group,
       phase_column(job), std::to_string(first_ticket), has_own_output ? "" : record.output,
       documents.claim, dump(record), documents.spec, documents.secret_spec, documents.source});
}

void JobTable::replace(const JobRow& job, const JobDocuments& documents, bool has_own_output) {
  const JobRecord& record = job.record;
  database_.run(
      "UPDATE jobs SET name = ?, queue = ?, output = NULLIF(?, ''), claim = ?, record = ?,"
      " spec = ?, secret_spec = ? WHERE ticket = ?",
      {record.name, record.queue, has_own_output ? "" : record.output, documents.claim,
       dump(record), documents.spec, documents.secret_spec, std::to_string(job.ticket)});
  update(job);
}

std::string JobTable::context_of(int64_t ticket) {
  const auto rows = database_.run(
      "SELECT context FROM submissions WHERE ticket = (SELECT submission FROM jobs WHERE ticket = "
      "?)",
      {std::to_string(ticket)});
  return rows.empty() ? "{}" : rows.front().front();
}

// A submission's jobs have the tickets from its own on.
void JobTable::prune_submissions() {
  database_.run(
      "DELETE FROM submissions WHERE open = 0 AND ticket IS NOT (SELECT submission FROM jobs"
      " WHERE jobs.ticket >= submissions.ticket ORDER BY jobs.ticket LIMIT 1)");
}

void JobTable::update(const JobRow& job) {
  const std::string ticket = std::to_string(job.ticket);
  database_.run("UPDATE jobs SET phase = ?, state = ?, lease = ? WHERE ticket = ?",
                {phase_column(job), dump(job.state), job.grant ? dump(*job.grant) : "", ticket});
  if (job.grant || !job.state.ended) return;
  for (const Strings& row :
       database_.run("UPDATE jobs SET ended = ?, secret_spec = NULL"
                     " WHERE ticket = ? AND ended IS NULL RETURNING submission",
                     {micros(*job.state.ended), ticket})) {
    database_.run("UPDATE submissions SET open = open - 1 WHERE ticket = ?", row);
    database_.run(
        "UPDATE submissions SET context = json_object('origin', context ->> 'origin')"
        " WHERE ticket = ? AND open = 0",
        row);
  }
}

void JobTable::save(const JobRow& job, bool is_only_record) {
  const auto work = [&] { update(job); };
  if (is_only_record && is_final(job.state.phase)) {
    database_.transact_synced(work);
  } else {
    database_.transact(work);
  }
}

void JobTable::remove(const std::string& id) {
  database_.run("DELETE FROM jobs WHERE id = ? AND ended IS NOT NULL", {id});
}

}  // namespace covey
