// Covey's own format: reading, parameters, validation and writing.

#include <gtest/gtest.h>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_writer.h"
#include "job/spec/commands.h"
#include "job/spec/limits.h"
#include "support/jobs.h"
#include "support/property.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

std::string written(const Job& job) { return dump(write_covey(job)); }

Resources resources_from(const std::string& text) {
  return job_from("roles: {a: {resources: " + text + "}}").roles.at(0).resources;
}

// Each spec gets a command, and must be refused with the text beside it.
void expect_refusals(std::initializer_list<std::pair<std::string, std::string>> cases) {
  for (const auto& [spec, problem] : cases) {
    EXPECT_CONTAINS(problems_in(spec + "\ncommand: x"), problem) << spec;
  }
}

TEST(Quantity, ReadsKubernetesFormsAndCommonSpellings) {
  for (const auto& [text, amount] : {std::pair{"2", 2.0},
                                     {"500m", 0.5},
                                     {"1e3", 1e3},
                                     {"1.5G", 1.5e9},
                                     {"2k", 2e3},
                                     {"1Ki", 1024.0},
                                     {"1 GiB", 0x1p30},
                                     {"64GB", 64e9},
                                     {"1mb", 1e6},
                                     {"1E", 1e18}}) {
    EXPECT_EQ(parse_quantity(text), amount) << text;
  }
  for (const char* text : {"", "-1", "-1Gi", "Gi", "1X", "1B", "inf", "1.2.3M"}) {
    EXPECT_FALSE(parse_quantity(text)) << text;
  }
}

TEST(Resources, TextAndMapSayTheSame) {
  const Resources expected{1500, int64_t{64} << 30, 8, "", {{"rdma/ib", "1"}}};
  EXPECT_TRUE(resources_from("{cpu: 1.5, memory: 64Gi, gpu: 8, rdma/ib: 1}") == expected);
  EXPECT_TRUE(resources_from("'cpu=1500m, memory=64Gi,nvidia.com/gpu=8,rdma/ib=1'") == expected);
}

TEST(Resources, DecimalAmountsAreExact) {
  for (int64_t tenths = 1; tenths < 200; ++tenths) {
    const Resources resources =
        resources_from(format("{{cpu: {0}.{1}, memory: {0}.{1}G}}", tenths / 10, tenths % 10));
    ASSERT_EQ(resources.cpu_millis, tenths * 100);
    ASSERT_EQ(resources.memory_bytes, tenths * 100'000'000);
  }
}

TEST(Resources, WarnsOfMemoryWithoutAUnit) {
  EXPECT_CONTAINS(problems_in("command: x\nroles: {a: {resources: {memory: 64}}}"),
                  "warning 2:33 roles.a.resources.memory: '64' is 64 bytes");
}

TEST(Spec, OneLineIsAJobWithOneWorker) {
  EXPECT_EQ(written(job_from("command: x")),
            R"({"name":"j","command":"x","roles":{"worker":{"replicas":1}}})");
}

// In the writer's own order and spelling.
constexpr const char* kEveryField = R"({
  "name": "n", "framework": "pytorch", "image": "i", "workdir": "src", "command": ["a", "b c"],
  "env": {"A": "1", "B": {"fromEnv": "X"}, "C": {"fromFile": "f"}, "D": {"secret": "s/k"}},
  "plugins": {"pytorch": {"port": 1}, "ssh": false, "mine": true},
  "retries": {"max": 3, "scope": "replica", "onExitCodes": [1, "128-255"], "backoff": "5s",
              "infrastructure": "unlimited"},
  "rules": [{"when": "failed", "exitCodes": [7], "replica": 0, "then": "restartRole", "max": 2,
             "after": "1m"}],
  "success": {"after": 2, "atLeast": 1},
  "timeout": "1h30m", "stallTimeout": "2m", "startTimeout": "3m", "gracePeriod": "0s",
  "output": {"claim": "c"}, "volumes": [{"mountPath": "/d", "path": "/p", "readOnly": true}],
  "target": {"type": "slurm", "partition": "p"}, "queue": "q", "priority": -1,
  "labels": {"k": "v"}, "preload": ["torch"],
  "roles": {
    "master": {"replicas": 1},
    "worker": {"replicas": 2, "processes": "gpu", "elastic": {"min": 1, "max": 4},
               "resources": {"cpu": "500m", "memory": "1Gi", "gpu": 2}, "image": "j",
               "workdir": "/w", "command": "s", "env": {"E": ""}, "launch": "perReplica",
               "completion": "finish", "minSucceeded": 0, "dependsOn": {"master": "succeeded"},
               "rules": [{"when": "lost", "then": "ignore"}], "pod": {"spec": {"a": [1]}}}},
  "sweep": {"params": {"lr": ["0.1", "0.01"]}, "parallel": 2}, "params": {"lr": "0.1"}})";

TEST(Spec, EveryFieldSurvivesReadingAndWriting) {
  EXPECT_EQ(written(job_from(kEveryField)), dump(Json::parse(kEveryField)));
  const std::string with_code =
      R"({"name":"j","code":{"git":"u","ref":"r"},"roles":{"a":{"replicas":0,"processes":3}}})";
  EXPECT_EQ(written(job_from(with_code)), with_code);
}

TEST(Spec, RolesFallBackOnTheJob) {
  const Job job = job_from(kEveryField);
  const Role& master = job.roles.at(0);
  const Role& worker = job.roles.at(1);
  EXPECT_EQ(job.command_of(master).to_argv(), (Strings{"a", "b c"}));
  EXPECT_EQ(job.command_of(worker).to_argv(), (Strings{"sh", "-c", "s"}));
  EXPECT_EQ(job.image_of(master) + job.image_of(worker), "ij");
  EXPECT_EQ(job.workdir_of(master), "/project/src");
  EXPECT_EQ(job.workdir_of(worker), "/w");
  EXPECT_EQ(worker.process_count(), 2);
}

TEST(Spec, ForgivesHarmlessVariations) {
  EXPECT_EQ(written(job_from(R"(
version: "1"
x-base: &base {replicas: "2", processes: 2.0, completion: Required}
framework: PyTorch
output: out
target: Kubernetes
roles: {Worker: {<<: *base}})")),
            written(job_from(R"(
framework: pytorch
output: {path: out}
target: {type: kubernetes}
roles: {worker: {replicas: 2, processes: 2, completion: required}})")));
}

TEST(Spec, KeepsValuesAndArgumentsAsTyped) {
  const Job job = job_from("env: {A: 1.10, B: 007, C: no, D: null, E: }\ncommand: [x, 1e3, ~, '']");
  EXPECT_EQ(dump(write_covey(job)["env"]), R"({"A":"1.10","B":"007","C":"no","D":"null","E":""})");
  EXPECT_EQ(job.command.argv, (Strings{"x", "1e3", "~", ""}));
}

TEST(Spec, ReportsEveryMistakeAtOnceInTheOrderOfTheFile) {
  EXPECT_EQ(
      problems_in(R"(command: x
framework: pytroch
timeout: soon
roles:
  worker:
    replcas: 2
    processes: -1
    dependsOn: {wroker: started}
timeout: 0)"),
      "2:12 framework: unknown framework 'pytroch' (did you mean 'pytorch'?)\n"
      "6:5 roles.worker.replcas: unknown field (did you mean 'replicas'?)\n"
      "7:16 roles.worker.processes: must be at least 1, found '-1'\n"
      "8:25 roles.worker.dependsOn.wroker: there is no role 'wroker' (did you mean 'worker'?)\n"
      "9:1 timeout: duplicate key, first given on line 3 (keep one of the two)\n"
      "9:10 timeout: must be above zero (remove it for no limit)");
}

TEST(Spec, AnErrorShowsItsLineWithACaret) {
  const auto source = std::make_shared<Source>(Source{"job.yaml", "a: 1\né: x\n"});
  EXPECT_EQ(render({Severity::kError, {{source, 2, 4}, "é"}, "is wrong", "mend it"}, false),
            "job.yaml:2:4: error: é: is wrong\n    2 | é: x\n      |    ^\n      = mend it\n");
}

TEST(Spec, WarningsCannotCrowdOutAnError) {
  Diagnostics diagnostics;
  for (int i = 0; i < 150; ++i) diagnostics.warning({}, std::to_string(i));
  diagnostics.error({}, "the error");
  EXPECT_CONTAINS(summary(diagnostics), "the error");
  EXPECT_EQ(diagnostics.omitted(), 50U);
}

TEST(Spec, RefusesFilesThatAreNotOneJob) {
  EXPECT_CONTAINS(problems_in("# nothing"), "the file is empty");
  EXPECT_CONTAINS(problems_in("import torch"), "this is not a job spec");
  EXPECT_CONTAINS(problems_in("command: x\n---\ncommand: y"), "3:1 : the file has 2 jobs");
  EXPECT_CONTAINS(problems_in("name: a"), "command: is required");
  EXPECT_CONTAINS(problems_in("command: []"), "command: is empty");
}

TEST(Spec, RefusesMalformedFields) {
  expect_refusals({
      {"version: 2", "reads version 1 only"},
      {"replicas: 2", "this goes in a role"},
      {"roles: {}", "roles: is empty"},
      {"roles: {a: {}, A: {}}", "is given twice"},
      {"roles: {a: {gpu: 1}}", "this goes under `resources`"},
      {"roles: {a: {replicas: 1.5}}", "expected a whole number"},
      {"roles: {a: {replicas: 99999999999}}", "must be at most"},
      {"roles: {a: {processes: gpu}}", "the role asks for none"},
      {"roles: {a: {resources: {memroy: 1Gi}}}", "did you mean 'memory'?"},
      {"roles: {a: {resources: {memory: 1Ei}}}", "more than any machine has"},
      {"roles: {a: {completion: servce}}", "did you mean 'service'?"},
      {"env: [A=1]", "write `NAME: value`"},
      {R"(env: {A: "\0"})", "NUL"},
      {"env: {A: {fromEnv: B, fromFile: c}}", "exactly one of"},
      {"env: {A: {secret: b}}", "expected NAME/KEY"},
      {"retries: {max: 1, onExitCodes: [0]}", "from 1 to 255"},
      {"retries: {max: 1, onExitCodes: [9-3]}", "from 1 to 255"},
      {"rules: [{when: failed}]", "rules[0].then: is required"},
      {"rules: [{when: pending, then: fail}]", "needs `after`"},
      {"rules: [{when: lost, exitCodes: 1, then: fail}]", "only goes with"},
      {"output: {path: a, claim: b}", "exactly one of"},
      {"volumes: [{mountPath: d, path: p}]", "an absolute path"},
      {"code: {git: u}\nworkdir: .", "in place of `workdir`"},
      {"target: {partition: p}", "target.type: is required"},
      {"sweep: {params: {a: []}}", "has no values"},
  });
}

TEST(Validation, RefusesWhatCannotRun) {
  expect_refusals({
      {"name: last", "always means the newest job"},
      {R"(name: "a\nb")", "control characters"},
      {"env: {A=B: 1}", "is not a variable name"},
      {"env: {COVEY_RANK: 1}", "Covey sets this variable itself"},
      {"roles: {a/b: {}}", "cannot name a role"},
      {"roles: {a: {replicas: 0}}", "the job has no replicas"},
      {"roles: {a: {replicas: 5, elastic: {min: 1, max: 4}}}", "must lie between"},
      {"roles: {a: {minSucceeded: 2}}", "more than the role's 1 replica"},
      {"success: {after: 2}", "1:18 success.after: is more than the job's 1 replica"},
      {"success: {atLeast: 2}", "more than the job's 1 replica"},
      {"roles: {a: {dependsOn: {a: started}}}", "a -> a"},
      {"roles: {a: {dependsOn: {b: started}}, b: {dependsOn: {a: started}}}", "a -> b -> a"},
      {"roles: {a: {completion: service}}", "no role is `required`"},
      {"roles: {a: {completion: service}, b: {dependsOn: {a: succeeded}}}", "a is a service"},
  });
}

TEST(Validation, LimitsAreExact) {
  const std::string most = "roles: {a: {replicas: 1000, processes: 100}";
  const std::string ten = "[0,1,2,3,4,5,6,7,8,9]";
  const std::string sweep =
      format("sweep: {{params: {{a: {0}, b: {0}, c: {0}, d: {0}, e: {0}", ten);
  const std::string longest = "env: {A: " + std::string(kMaxArgumentBytes - 2, 'a');
  for (const std::string& spec : {most + "}", sweep + "}}", longest + "}"}) {
    EXPECT_EQ(problems_in(spec + "\ncommand: x"), "");
  }
  expect_refusals({{most + ", b: {}}", "100,000 processes"},
                   {"roles: {a: {replicas: 65536, processes: 65536}}", "100,000 processes"},
                   {sweep + ", f: [1, 2]}}", "100,000 jobs"},
                   {longest + "a}", "128 KiB"}});
}

TEST(Params, FillAnyFieldAndYieldToSet) {
  const Job job = job_from(
      "params: {n: 2, t: 1m}\ntimeout: ${{t}}\nroles: {a: {replicas: ${{ n }}}}", {{"n", "5"}});
  EXPECT_EQ(job.roles.at(0).replicas, 5);
  EXPECT_TRUE(job.timeout == 1min);
}

TEST(Params, AreQuotedOnlyWhereAShellReadsThem) {
  const Job job = job_from(R"(
params: {v: a b}
command: x ${{ v }} $${{ v }} ${V}
env: {command: ${{ v }}}
roles: {a: {command: [x, ${{ v }}]}, b: {command: x ${{ v }}}})");
  EXPECT_EQ(job.command.script, "x 'a b' ${{ v }} ${V}");
  EXPECT_EQ(job.env.at(0).value, "a b");
  EXPECT_EQ(job.roles.at(0).command.argv.at(1), "a b");
  EXPECT_EQ(job.roles.at(1).command.script, "x 'a b'");
}

TEST(Params, AValueIsNeverReadAgain) {
  for (const std::string value :
       {"${{ w }}", "$${{", "[a, b]", "a: b\nc: d", "007", "no", "null", ""}) {
    const Job job = job_from(
        "params: {v: 1, w: 2}\nenv: {A: ${{ v }}}\nplugins: {p: {o: ${{ v }}}}", {{"v", value}});
    EXPECT_EQ(job.env.at(0).value, value);
    EXPECT_EQ(dump(node_to_json(job.plugins.at(0).options)["o"]), dump(value));
  }
}

TEST(Params, EachMistakeIsReportedOnce) {
  EXPECT_EQ(problems_in("params: {count: 1}\ncommand: x\npriority: ${{ cuont }}"),
            "3:11 priority: unknown parameter 'cuont' (did you mean 'count'?)");
  EXPECT_CONTAINS(problems_in("command: x", {{"a", "1"}}), "--set: the job has no parameter 'a'");
  EXPECT_CONTAINS(problems_in("params: {a: }\ncommand: x"), "params.a: has no value");
  EXPECT_CONTAINS(problems_in("command: x ${{ a"), "is never closed");
  EXPECT_CONTAINS(problems_in("params: {a: b c}\ncommand: x `y ${{ a }}`"), "inside backticks");
}

std::string any_word() {
  return "w" + any_text({"a",  " ",  "\n",   "\t",   "$",       "${{",    "${{ p }}",
                         "}}", "\"", "'",    "\\",   "\\ud83d", ": ",     " #",
                         "é",  "😀", "\x01", "\x7F", "\u0085",  "\u2028", "\uFEFF"},
                        5);
}

Command any_command() {
  return any_bool() ? Command{.script = any_word()} : Command{.argv = {any_word(), any_word()}};
}

Job any_job() {
  Job job{.name = any_word(), .image = any_word(), .command = any_command()};
  job.env.push_back({"A", any_word(), any_of({EnvSource::kText, EnvSource::kFromFile})});
  job.params = {{"p", any_word()}};
  job.labels[any_word()] = any_word();
  job.retries = {.max = any_of({0, 2, kUnlimited}), .backoff = any_int(0, 5000) * 1ms};
  job.timeout = any_int(1, 1 << 30) * 1us;
  for (int left = any_int(1, 3); left > 0; --left) {
    job.roles.push_back(
        {.name = format("r{}", left),
         .replicas = any_int(0, 9),
         .processes = any_int(1, 9),
         .resources = {any_int(0, 4000), int64_t{any_int(0, 1 << 16)} << any_int(0, 30),
                       any_int(0, 8)},
         .command = any_command()});
  }
  return job;
}

TEST(Spec, AnyJobReadsBackAsWritten) {
  for_all([] {
    const Job job = any_job();
    const Job again = job_from(dump(write_covey(job), any_of({-1, 2})));
    require_equal(written(again), written(job));
    require(again.name == job.name && again.command == job.command && again.params == job.params &&
                again.env.at(0).value == job.env[0].value && again.timeout == job.timeout &&
                again.roles.at(0).resources == job.roles[0].resources,
            "the writer changed " + written(job));
  });
}

TEST(Spec, AValueOfTheWrongShapeAnywhereIsNeverAFault) {
  const Json leaves = Json::parse(kEveryField).flatten();
  for_all(
      [&] {
        Json spec = Json::parse(kEveryField);
        Json::json_pointer at(
            std::next(leaves.begin(), any_int(0, static_cast<int>(leaves.size()) - 1)).key());
        if (any_bool() && !at.parent_pointer().empty()) at.pop_back();
        spec[at] = Json::parse(
            any_of({"null", "-1", "1e99", "\"\"", "[]", "[[]]", "[null]", "{}", R"({"a":null})"}));
        for (const std::string& line : split(problems_in(dump(spec)), '\n')) {
          require(!line.starts_with("0:0"), "no position: " + line);
        }
      },
      200);
}

TEST(Command, OnlyRunsSshdUnderAWrapperToo) {
  EXPECT_TRUE(only_runs_sshd({.argv = {"tini", "--", "sh", "-c", "/usr/sbin/sshd -D"}}));
  EXPECT_FALSE(only_runs_sshd({.argv = {"tini", "--", "sh", "-c", "sshd; python train.py"}}));
}

}  // namespace
}  // namespace covey::testing
