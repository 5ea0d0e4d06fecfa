#include <gtest/gtest.h>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_writer.h"
#include "job/formats/load.h"
#include "job/formats/pipeline.h"
#include "job/formats/volcano/patch.h"
#include "support/jobs.h"

namespace covey::testing {
namespace {

constexpr const char* kOneTask =
    "tasks: [{name: t, replicas: 1, template: {spec: {containers: [{name: c, image: i, command: "
    "[echo, '${{ x }}']}]}}}]";

std::string template_text(const std::string& name, const std::string& more = "") {
  return format(
      "---\n{{apiVersion: flow.volcano.sh/v1alpha1, kind: JobTemplate, metadata: {{name: "
      "{}}}, spec: {{{}{}}}}}\n",
      name, more, kOneTask);
}

// Its flows begin on line 6.
std::string flow_text(const Strings& flows) {
  return "apiVersion: flow.volcano.sh/v1alpha1\nkind: JobFlow\nmetadata: {name: f, namespace: n}\n"
         "spec:\n  flows:\n  - " +
         join(flows, "\n  - ") + "\n";
}

// Its fields begin on line 5.
std::string cron_job_text(const Strings& fields) {
  return format(
      "apiVersion: batch.volcano.sh/v1alpha1\nkind: CronJob\nmetadata: {{name: night}}\n"
      "spec:\n  {}\n  jobTemplate: {{metadata: {{labels: {{a: b}}}}, spec: {{{}}}}}\n",
      join(fields, "\n  "), kOneTask);
}

std::vector<Job> jobs_of_steps(const Job& pipeline) {
  std::vector<Job> jobs;
  read_steps(pipeline, [&](const PipelineStep&, Job job, const Params&, Diagnostics& found) {
    EXPECT_EQ(summary(found), "");
    jobs.push_back(std::move(job));
    return true;
  });
  return jobs;
}

std::string reading_problems(const std::string& text) {
  Diagnostics diagnostics;
  load_job({"job.yaml", text, "/project", "j"}, {}, diagnostics);
  return summary(diagnostics);
}

TEST(JobFlow, IsAPipelineOfItsPatchedTemplates) {
  const Job flow = job_from(
      flow_text({"{name: b, dependsOn: {targets: [a]}, patch: {jobSpec: {tasks: [{replicas: 3}]}}}",
                 "{name: a}"}) +
      template_text("a") + template_text("b", "queue: q, ") + template_text("unused"));
  for (const Job& pipeline : {flow, job_from(dump(write_covey(flow)))}) {
    EXPECT_EQ(pipeline.steps.at(0).after, Strings{"a"});
    const std::vector<Job> jobs = jobs_of_steps(pipeline);
    ASSERT_EQ(jobs.size(), 2U);
    EXPECT_EQ(jobs[0].name + " " + jobs[1].name, "f-a f-b");
    EXPECT_EQ(jobs[0].roles.at(0).command.argv, (Strings{"echo", "${{ x }}"}));
    EXPECT_EQ(jobs[1].roles.at(0).replicas, 3);
    EXPECT_EQ(jobs[1].queue + " " + jobs[1].cluster_namespace(), "q n");
    EXPECT_FALSE(jobs[1].is_template);
  }
}

TEST(JobFlow, GivesEachStepTheObjectsOfTheFile) {
  const std::vector<Job> jobs = jobs_of_steps(job_from(
      flow_text({"{name: a}", "{name: b}"}) + template_text("a") +
      template_text("b", "volumes: [{mountPath: /d, volumeClaim: {storageClassName: s}}], ") +
      "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}"));
  EXPECT_EQ(jobs.at(0).objects.size(), 1U);
  EXPECT_EQ(jobs.at(1).objects.size(), 2U);
}

TEST(JobFlow, TakesTemplatesFromAFurtherFile) {
  Diagnostics diagnostics;
  const auto flow = load_job({"flow.yaml", flow_text({"{name: a}"})},
                             {.runtimes = {{"templates.yaml", template_text("a")}}}, diagnostics);
  EXPECT_EQ(summary(diagnostics), "");
  EXPECT_EQ(jobs_of_steps(flow.value()).at(0).roles.at(0).name, "t");
}

TEST(JobFlow, SaysWhereItIsWrong) {
  const auto problems = [](const Strings& flows) {
    return reading_problems(flow_text(flows) + template_text("train") + template_text("b"));
  };
  EXPECT_EQ(problems({"{name: trian}"}),
            "6:12 spec.flows[0].name: there is no JobTemplate 'trian' (did you mean 'train'?)");
  EXPECT_CONTAINS(problems({"{name: b, dependsOn: {targets: [train]}}"}),
                  "6:37 spec.flows[0].dependsOn.targets[0]: there is no step 'train'");
  EXPECT_CONTAINS(problems({"{name: b, dependsOn: {targets: [train]}}",
                            "{name: train, dependsOn: {targets: [b]}}"}),
                  "cycle: b after train after b (take one of them out of a `dependsOn`)");
  EXPECT_CONTAINS(problems({"{name: b}", "{name: b}"}),
                  "7:12 spec.flows[1].name: 'b' is given twice");
  EXPECT_CONTAINS(problems({"{name: b, patch: {spec: {maxRetry: x}}}"}), "6:40 spec.maxRetry: ");
  EXPECT_CONTAINS(problems({"{name: b, dependsOn: {probe: {tcpSocketList: []}}}"}),
                  "warning 6:27 spec.flows[0].dependsOn.probe: has no effect");
  EXPECT_CONTAINS(reading_problems(flow_text({"{name: a}"}) + template_text("a, namespace: other")),
                  "there is no JobTemplate 'a'");
}

TEST(JobFlow, APatchMatchesItemsByTheirNames) {
  const auto patched = [](const char* spec, const char* patch) {
    Node node = node_from_json(Json::parse(spec));
    patch_volcano_spec(node, node_from_json(Json::parse(patch)));
    return dump(node_to_json(node));
  };
  EXPECT_EQ(patched(R"({"containers":[{"name":"a","args":["1"]},{"name":"b","image":"i"}]})",
                    R"({"containers":[{"name":"b","args":["2"]},{"name":"c"}]})"),
            R"({"containers":[{"name":"a","args":["1"]},{"name":"b","image":"i","args":["2"]},)"
            R"({"name":"c"}]})");
  EXPECT_EQ(patched(R"({"env":[{"name":"A","valueFrom":{}},{"name":"B"}]})",
                    R"({"env":[{"name":"A","value":"1"}]})"),
            R"({"env":[{"name":"A","value":"1"},{"name":"B"}]})");
  EXPECT_EQ(patched(R"({"plugins":{"env":["-a"],"svc":[]},"affinity":{"a":1},"queue":"q"})",
                    R"({"plugins":{"env":["-b"]},"affinity":{"b":1},"queue":null})"),
            R"({"plugins":{"env":["-b"],"svc":[]},"affinity":{"b":1},"queue":"q"})");
}

TEST(JobTemplate, IsAJobWhenAlone) { EXPECT_EQ(gang_from(template_text("a")).job.name, "a"); }

TEST(CronJob, IsAJobWithASchedule) {
  const Job job = job_from(
      cron_job_text({"schedule: 0 3 * * *", "timeZone: Asia/Tokyo", "concurrencyPolicy: Forbid",
                     "suspend: true", "startingDeadlineSeconds: 90"}));
  EXPECT_EQ(job.name + job.labels.at("a") + job.roles.at(0).name, "nightbt");
  EXPECT_EQ(dump(write_covey(job)["schedule"]),
            R"({"cron":"0 3 * * *","overlap":"skip","timeZone":"Asia/Tokyo","paused":true,)"
            R"("catchUp":"1m30s"})");
  const Job plain = job_from(
      "{apiVersion: batch/v1, kind: CronJob, metadata: {name: k}, spec: {schedule: '@hourly', "
      "jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: "
      "i, command: [date]}]}}}}}}");
  EXPECT_EQ(plain.name + plain.roles.at(0).command.argv.at(0), "kdate");
  EXPECT_EQ(plain.schedule.value().overlap, Overlap::kAllow);
}

TEST(CronJob, SaysWhereItIsWrong) {
  EXPECT_CONTAINS(reading_problems(cron_job_text({"schedule: 61 3 * * *"})),
                  "5:13 spec.schedule: '61' is no minute");
  EXPECT_CONTAINS(reading_problems(cron_job_text({"schedule: 1 3 * * *", "timeZone: Berlin"})),
                  "6:13 spec.timeZone: there is no time zone 'Berlin'");
  EXPECT_CONTAINS(reading_problems(cron_job_text({"suspend: true"})), "spec.schedule: is required");
  EXPECT_CONTAINS(reading_problems(replace_all(cron_job_text({"schedule: 1 3 * * *"}),
                                               "replicas: 1", "replicas: x")),
                  "spec.jobTemplate.spec.tasks[0].replicas: expected");
}

}  // namespace
}  // namespace covey::testing
