#pragma once

// A job as every format is read into, with parameters already filled in.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/enum_names.h"
#include "job/spec/diagnostics.h"
#include "job/spec/node.h"
#include "job/spec/policy.h"
#include "job/spec/process_kind.h"
#include "job/spec/resources.h"
#include "job/spec/workflow.h"

namespace covey {

// A script for a shell, an argv, or not given.
struct Command {
  std::string script;
  Strings argv;
  bool expands = false;  // Has `$(NAME)` to fill in from the environment, as Kubernetes does.
  Strings shell;  // The words before the script. Empty: a shell that stops at the first failure.

  bool empty() const { return script.empty() && argv.empty(); }
  Strings to_argv() const;
  // The same, but a shell makes way for a single program, whose exit status is then its own.
  Strings to_exec() const;
  bool operator==(const Command&) const = default;
};

enum class EnvSource : uint8_t { kText, kFromEnv, kFromFile, kSecret };
constexpr auto names_of(EnvSource) { return enum_names("text", "fromEnv", "fromFile", "secret"); }

struct EnvVar {
  std::string name;
  std::string value;  // For a secret, where to find it.
  EnvSource source = EnvSource::kText;
  Place place;
  bool expands = false;  // As in Command.

  bool is_secret() const { return source != EnvSource::kText; }
};
using Env = std::vector<EnvVar>;

enum class Launch : uint8_t { kPerProcess, kPerReplica };
constexpr auto names_of(Launch) { return enum_names("perProcess", "perReplica"); }

struct Elastic {
  int min = 1;
  int max = 1;
};

// A directory or a Kubernetes claim.
struct Storage {
  std::string path;
  std::string claim;
};

struct Volume {
  enum class Kind : uint8_t {
    kStorage,
    kScratch,  // Empty at the start of an attempt, and the replica's own.
    kFiles,    // A ConfigMap or a Secret.
    kForeign,  // Something that only a cluster has.
  };

  std::string mount_path;
  Storage storage;
  bool read_only = false;
  Kind kind = Kind::kStorage;
  std::string name;
  std::string sub_path;
  bool may_create = false;
  std::map<std::string, std::string> files;
  bool secret = false;
  int file_mode = 0644;
  Place place;
};

// An init container or a sidecar.
struct Companion {
  std::string name;
  ProcessKind kind = ProcessKind::kSidecar;
  std::string image;
  Command command;
  Command entry_arguments;
  std::string working_dir;
  Env env;
  Place place;
};

// What a role's `pod` asks of a replica on any target. adopt_pod works it out.
struct PodSetup {
  Command entry_arguments;  // For the image's entry point, if the role has no command.
  std::string working_dir;
  std::vector<Volume> volumes;
  std::vector<Companion> companions;  // In the order in which they start.
  std::vector<std::pair<std::string, std::string>> host_aliases;  // Address and name.
};

struct Role {
  std::string name;
  int replicas = 1;
  int processes = 1;
  bool process_per_gpu = false;
  Resources resources;
  std::string image;
  Command command;
  std::string workdir;
  Env env;
  std::optional<Completion> completion;  // Absent: the framework decides.
  std::optional<Launch> launch;          // Absent: the command decides.
  std::optional<int> min_succeeded;      // Absent: all replicas.
  std::vector<Dependency> depends_on;
  std::optional<int> ready_port;  // Absent: listening on any port makes a replica ready.
  std::vector<Rule> rules;
  std::optional<Elastic> elastic;
  std::string hostname;
  Node pod;
  PodSetup setup;

  int process_count() const { return process_per_gpu ? std::max(resources.gpus, 1) : processes; }
};

struct PluginChoice {
  std::string name;
  bool enabled = true;
  Node options;  // A map, or null.
};

struct GitCode {
  std::string url;
  std::string ref;
  std::string mount_path;  // Empty: the checkout is the workdir.
};

struct TargetChoice {
  std::string
      type;      // In lower case, or empty for the default. targets/registry.h knows which exist.
  Node options;  // The target reads these.
  Place place;
};

// Where the user wrote each field, by the field's path in Covey's own format. Checks that run after
// reading use it to point into the file, whatever its format.
class SourceMap {
 public:
  void record(std::string path, Place place) { places_[std::move(path)] = std::move(place); }

  // Falls back to the nearest enclosing field.
  Place operator()(const std::string& path) const;

 private:
  std::unordered_map<std::string, Place> places_;
};

struct Job {
  std::string name;
  std::string framework = "none";
  std::string image;
  Command command;
  Strings shell;  // As in each Command.
  std::string workdir;
  Env env;
  std::vector<std::pair<std::string, std::string>> params;
  std::vector<Role> roles;
  std::vector<PluginChoice> plugins;

  std::optional<bool> resumable;  // Absent: see is_resumable.
  Retries retries;
  std::vector<Rule> rules;
  SuccessPolicy success;
  std::optional<Duration> timeout;
  std::optional<Duration> stall_timeout;
  std::optional<Duration> start_timeout;
  Duration grace_period = kDefaultGracePeriod;

  Storage output;
  std::vector<Volume> volumes;
  std::optional<GitCode> code;
  TargetChoice target;
  std::string queue;
  int priority = 0;
  std::map<std::string, std::string> labels;
  std::optional<Sweep> sweep;
  Strings after;  // Jobs that have to succeed first.
  std::optional<Schedule> schedule;
  // If there are any, it is a pipeline, and has only a name, `params`, `after` and `schedule`.
  std::vector<PipelineStep> steps;
  // As written in Covey's format, to be read again later: a sweep's, or a pipeline's defaults.
  std::shared_ptr<const Node> document;
  Strings preload;
  Strings metrics;  // Patterns for lines of output.

  std::string hostname;       // A pattern for the replicas' host names. Empty: the target's choice.
  bool ship_workdir = true;   // False: the code is in the image.
  bool is_template = false;   // Chosen only by name, or when its file has no other job.
  std::vector<Node> objects;  // ConfigMaps, Secrets and claims for the job's use.
  Node cluster;               // What only the system that the job came from can act on.

  std::string directory;  // Absolute. Relative paths in the job start here.
  SourceMap where;

  const Role* find_role(std::string_view role) const;
  Role* find_role(std::string_view role);
  Strings role_names() const;
  // The one whose size Covey changes. Null under an `elasticPolicy`, which is torchrun's business.
  const Role* elastic_role() const;

  const Command& command_of(const Role& role) const {
    return role.command.empty() ? command : role.command;
  }
  const std::string& image_of(const Role& role) const {
    return role.image.empty() ? image : role.image;
  }
  std::string workdir_of(const Role& role) const;
  std::string absolute(const std::string& path) const;

  std::string cluster_namespace() const;

  // A replica's host name, with its domain. Empty if the job has no pattern for it.
  std::string hostname_of(const Role& role, int replica) const;

  // Where `field` of a role was written.
  Place where_in(const Role& role, std::string_view field = {}) const;
};

}  // namespace covey
