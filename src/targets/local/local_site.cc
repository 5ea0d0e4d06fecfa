#include "targets/local/local_site.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/format.h"
#include "base/json.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/host/external_plugins.h"
#include "targets/host/gpus.h"

namespace covey {

LocalSite::LocalSite(const HostJob& job, int attempt, std::string files, Mode mode)
    : job_(job),
      attempt_(attempt),
      mode_(mode),
      facts_{job.id, job.output, std::move(files), own_executable(), "lo", true, false, has_rocm()},
      cpus_(usable_cpus()) {}

LocalSite::~LocalSite() {
  std::error_code ignored;
  if (!choices_.scratch.empty()) std::filesystem::remove_all(choices_.scratch, ignored);
  if (!key_file_.empty()) std::filesystem::remove(key_file_, ignored);
}

void LocalSite::adopt(SiteChoices choices) {
  choices_ = std::move(choices);
  for (const auto& [name, port] : choices_.ports) reservations_.reserve_if_free(port);
  if (const std::string key = facts_.files + "/key"; exists(key)) key_file_ = key;
}

std::string LocalSite::host(const Role& /*role*/, int /*replica*/) const { return "127.0.0.1"; }

std::string LocalSite::name(const Role& role, int replica) const {
  const bool resolves = job_.share.has_views || job_.options.engine;
  const std::string name = resolves ? job_.gang.job.hostname_of(role, replica) : "";
  return name.empty() ? host(role, replica) : name;
}

// Pods often listen on one port, each at its own name, so each name gets a loopback address of its
// own. Not under ssh: there mpirun has to see that the workers are this very machine.
std::string LocalSite::address(const Role& role, int replica) const {
  const bool uses_ssh = std::ranges::count(job_.gang.plugins, "ssh", &Gang::NamedPlugin::name) > 0;
  if (uses_ssh || name(role, replica) == host(role, replica)) return host(role, replica);
  auto number = static_cast<size_t>(replica);
  for (const Role* earlier = job_.gang.job.roles.data(); earlier != &role; ++earlier) {
    number += static_cast<size_t>(earlier->replicas);
  }
  const size_t network = std::hash<std::string>()(job_.id) % 60'000 + 256 + number / 250;
  return format("127.{}.{}.{}", network / 256, network % 256, number % 250 + 1);
}

Strings LocalSite::own_hosts() const {
  const std::set<std::string> names = stated_hostnames(job_.gang.job);
  return {names.begin(), names.end()};
}

std::string LocalSite::secret(const Setting& setting) const {
  return mode_ == Mode::kReal ? job_.share.secrets.at({setting.source, setting.value})
                              : Site::secret(setting);
}

int LocalSite::port(const std::string& name, PortWish wish) {
  if (const auto known = choices_.ports.find(name); known != choices_.ports.end())
    return known->second;
  int port = wish.usual;
  if (mode_ == Mode::kPreview) {
    while (!previewed_ports_.insert(port).second && !wish.fixed) ++port;
  } else if (wish.fixed) {
    reservations_.reserve(port);
  } else if (!wish.preferred || !reservations_.reserve_if_free(port)) {
    port = reservations_.reserve_any();
  }
  return choices_.ports[name] = port;
}

std::optional<Strings> LocalSite::gpus(const Role& role, int replica) const {
  if (!job_.share.gpus) return std::nullopt;
  const int unasked = job_.share.gpus_per_process;
  const auto count_of = [&](const Role& one) {
    return unasked > 0 && job_.gang.standing_of(one) ? unasked * one.process_count()
                                                     : one.resources.gpus;
  };
  if (unasked > 0 && count_of(role) == 0) return std::nullopt;
  auto first = job_.share.gpus->begin() + ptrdiff_t{replica} * count_of(role);
  for (const Role* earlier = job_.gang.job.roles.data(); earlier != &role; ++earlier) {
    first += ptrdiff_t{earlier->replicas} * count_of(*earlier);
  }
  return Strings(first, first + count_of(role));
}

bool LocalSite::may_see_accelerators(const Role& role) const {
  if (job_.share.gpus) return role.resources.gpus > 0 || job_.share.gpus_per_process > 0;
  const auto visible = get_env("CUDA_VISIBLE_DEVICES");
  return visible != "" && visible != "-1" && has_accelerator_devices();
}

int LocalSite::cpus_per_process(const Role& role) const {
  int64_t processes = 0;
  int64_t asked_millis = 0;
  for (const Role& other : job_.gang.job.roles) {
    processes += int64_t{other.replicas} * other.process_count();
    asked_millis += other.replicas * other.resources.cpu_millis;
  }
  double share = static_cast<double>(cpus_) / static_cast<double>(std::max<int64_t>(processes, 1));
  if (role.resources.cpu_millis > 0) {
    // What it asks for, scaled down when the job asks for more than there is.
    const double scale = std::min(1.0, cpus_ * 1000.0 / static_cast<double>(asked_millis));
    share = static_cast<double>(role.resources.cpu_millis) / 1000 * scale / role.process_count();
  }
  return std::max(1, static_cast<int>(share));
}

std::optional<std::string> LocalSite::inherited(const std::string& name) const {
  return job_.options.engine ? std::nullopt : get_env(name);
}

std::string LocalSite::command_socket(const Role& role, int replica) const {
  return format("@covey/{}/{}/{}-{}", job_.id, attempt_, role.name, replica);
}

std::optional<std::string> LocalSite::tool_for(const std::string& python,
                                               const std::string& package,
                                               const std::string& tool) const {
  const Env& env = job_.gang.job.env;
  const auto stated = std::ranges::find(env, "PATH", &EnvVar::name);
  const std::string path = stated != env.end() ? stated->value : inherited("PATH").value_or("");
  const std::optional<std::string> found = find_program(python, path);
  std::error_code ignored;
  // A virtual environment's Python is a link to one that has other packages.
  for (const std::filesystem::path& program :
       {std::filesystem::path(found.value_or("")),
        std::filesystem::canonical(found.value_or(""), ignored)}) {
    const std::filesystem::path prefix = program.parent_path().parent_path();
    const bool has_package = std::ranges::any_of(list_directory(prefix / "lib"), [&](auto& folder) {
      return folder.starts_with("python") &&
             exists(prefix / "lib" / folder / "site-packages" / package);
    });
    if (!found || !has_package) continue;
    const std::string own = prefix / "bin" / tool;
    return exists(own) && find_program(tool, path) != own ? std::optional(own) : std::nullopt;
  }
  return std::nullopt;
}

std::string LocalSite::scratch() {
  if (!choices_.scratch.empty()) return choices_.scratch;
  // A socket's path has 107 bytes at most, and Ray needs 70 of them.
  const std::string preferred = get_env("TMPDIR").value_or("");
  std::string path = preferred.starts_with('/') && preferred.size() <= 20 ? preferred : "/tmp";
  path += "/covey-XXXXXX";
  if (mode_ == Mode::kPreview) return path;
  if (mkdtemp(path.data()) == nullptr) throw_errno("cannot create " + path);
  return choices_.scratch = path;
}

std::string LocalSite::key_file() {
  std::string path = facts_.files + "/key";
  if (mode_ == Mode::kReal && key_file_.empty()) {
    make_directories(facts_.files);
    write_file(key_file_ = path, random_hex(32));
  }
  return path;
}

Json LocalSite::call_plugin(const std::string& name, const Json& request) {
  return call_external_plugin(name, request, job_.gang.job.directory);
}

}  // namespace covey
