// A job's metrics, use of resources and variables. Like its logs, they are its owner's business.

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "runtime/logs/measurements.h"
#include "server/rest/api.h"

namespace covey {
namespace {

size_t read_points(Fields& fields) {
  return static_cast<size_t>(fields["points"].integer(4, 100'000).value_or(1000));
}

size_t index_of_role(const JobView& job, const std::string& name) {
  Strings names;
  for (const RoleCharter& role : job.record.charter.roles) names.push_back(role.name);
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw HttpError(400, format("the job has no role {}; {}", quote(name), suggest(name, names)));
  return static_cast<size_t>(found - names.begin());
}

void get_job_metrics(ApiCall& call) {
  MetricFormat form{};
  call.read_query(
      [&](Fields& fields) { form = fields["format"].choice<MetricFormat>().value_or(form); });
  const JobView job = call.own_job();
  call.exchange.begin_stream(form == MetricFormat::kCsv ? "text/csv; charset=utf-8"
                                                        : "application/json");
  export_metrics(job.logs(), form, [&](std::string_view text) { call.exchange.send(text); });
  call.exchange.end_stream();
}

void get_curves(ApiCall& call) {
  size_t points = 0;
  call.read_query([&](Fields& fields) { points = read_points(fields); });
  call.reply({{"curves", curves_json(call.own_job().logs(), points)}});
}

void get_usage(ApiCall& call) {
  size_t points = 0;
  int skipped = 0;
  int limit = 0;
  call.read_query([&](Fields& fields) {
    points = read_points(fields);
    skipped = fields["skip"].integer(0).value_or(0);
    limit = fields["limit"].integer(1, 100).value_or(16);
  });
  const JobView job = call.own_job();
  Json replicas = Json::array();
  int total = 0;
  for (size_t role = 0; role < job.state.roles.size(); ++role) {
    const std::string& name = job.record.charter.roles.at(role).name;
    for (int index = 0; index < std::ssize(job.state.roles[role].replicas); ++index) {
      if (total++ < skipped || std::ssize(replicas) == limit) continue;
      replicas.push_back(
          {{"role", name},
           {"replica", index},
           {"curves", usage_json(job.logs(), {job.state.attempt, name, index}, points)}});
    }
  }
  call.reply({{"replicas", std::move(replicas)}, {"total", total}});
}

void get_environment(ApiCall& call) {
  std::optional<std::string> role;
  std::optional<int> attempt;
  int replica = 0;
  call.read_query([&](Fields& fields) {
    role = fields["role"].text();
    replica = fields["replica"].integer(0).value_or(0);
    attempt = fields["attempt"].integer(1);
  });
  const JobView job = call.own_job();
  const size_t index = role ? index_of_role(job, *role) : 0;
  const std::vector<ReplicaState>& replicas = job.state.roles.at(index).replicas;
  if (!attempt)
    attempt = replica < std::ssize(replicas) ? replicas[static_cast<size_t>(replica)].attempt : 0;
  const ProcessId id{*attempt, job.record.charter.roles.at(index).name, replica};
  call.reply({{"role", id.role},
              {"replica", replica},
              {"attempt", id.attempt},
              {"processes", environment_json(job.logs(), id)}});
}

}  // namespace

Routes measurement_routes() {
  return {{"GET", "/api/v1/jobs/{job}/metrics", get_job_metrics},
          {"GET", "/api/v1/jobs/{job}/curves", get_curves},
          {"GET", "/api/v1/jobs/{job}/usage", get_usage},
          {"GET", "/api/v1/jobs/{job}/environment", get_environment}};
}

}  // namespace covey
