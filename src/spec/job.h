#pragma once

// A job as every format is read into, with parameters already filled in.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/enum_names.h"
#include "spec/diagnostics.h"
#include "spec/node.h"
#include "spec/policy.h"
#include "spec/resources.h"

namespace covey {

// A script for `sh -c`, an argv, or not given.
struct Command {
  std::string script;
  Strings argv;

  bool empty() const { return script.empty() && argv.empty(); }
  Strings to_argv() const { return script.empty() ? argv : Strings{"sh", "-c", script}; }
  bool operator==(const Command&) const = default;
};

enum class EnvSource : uint8_t { kText, kFromEnv, kFromFile, kSecret };
constexpr auto names_of(EnvSource) { return enum_names("text", "fromEnv", "fromFile", "secret"); }

struct EnvVar {
  std::string name;
  std::string value;  // For a secret, where to find it.
  EnvSource source = EnvSource::kText;
  Place place;

  bool is_secret() const { return source != EnvSource::kText; }
};
using Env = std::vector<EnvVar>;

enum class Launch : uint8_t { kPerProcess, kPerReplica };
constexpr auto names_of(Launch) { return enum_names("perProcess", "perReplica"); }

struct Elastic {
  int min = 1;
  int max = 1;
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
  std::vector<Rule> rules;
  std::optional<Elastic> elastic;
  Node pod;

  int process_count() const { return process_per_gpu ? std::max(resources.gpus, 1) : processes; }
};

struct PluginChoice {
  std::string name;
  bool enabled = true;
  Node options;  // A map, or null.
};

// A directory or a Kubernetes claim.
struct Storage {
  std::string path;
  std::string claim;
};

struct Volume {
  std::string mount_path;
  Storage storage;
  bool read_only = false;
};

struct GitCode {
  std::string url;
  std::string ref;
};

enum class TargetType : uint8_t { kLocal, kKubernetes, kSlurm };
constexpr auto names_of(TargetType) { return enum_names("local", "kubernetes", "slurm"); }

struct TargetChoice {
  TargetType type = TargetType::kLocal;
  Node options;  // The target reads these.
};

struct Sweep {
  std::vector<std::pair<std::string, Strings>> params;
  int parallel = 0;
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
  std::string workdir;
  Env env;
  std::vector<std::pair<std::string, std::string>> params;
  std::vector<Role> roles;
  std::vector<PluginChoice> plugins;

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
  Strings preload;

  std::string directory;  // Absolute. Relative paths in the job start here.
  SourceMap where;

  const Role* find_role(std::string_view role) const;
  Role* find_role(std::string_view role);
  Strings role_names() const;

  const Command& command_of(const Role& role) const {
    return role.command.empty() ? command : role.command;
  }
  const std::string& image_of(const Role& role) const {
    return role.image.empty() ? image : role.image;
  }
  std::string workdir_of(const Role& role) const;
  std::string absolute(const std::string& path) const;

  // Where `field` of a role was written.
  Place where_in(const Role& role, std::string_view field = {}) const;
};

}  // namespace covey
