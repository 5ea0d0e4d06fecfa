#include "targets/ssh/options.h"

#include <cerrno>
#include <set>

#include "base/format.h"
#include "job/formats/encoding.h"
#include "job/spec/limits.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr size_t kMostHosts = 4096;

class HostList {
 public:
  explicit HostList(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  void add(const std::string& host, const Place& place) {
    if (hosts.size() > kMostHosts) return;
    if (const std::string objection = objection_to_host(host); !objection.empty()) {
      diagnostics_.error(place, objection, "options for ssh go into `sshOptions`");
    } else if (!seen_.insert(host).second) {
      diagnostics_.error(place, host + " is listed twice", "a host can take several replicas");
    }
    hosts.push_back(host);
    if (hosts.size() > kMostHosts)
      diagnostics_.error(place, format("there are more than {} hosts", kMostHosts));
  }

  // As MPI and DeepSpeed have it: what follows a host on its line, such as `slots=8`, is theirs.
  void add_file(const Job& job, const Field& field) {
    const std::string stated = field.text().value_or("");
    const std::string path = stated.starts_with("~/")
                                 ? get_env("HOME").value_or("~") + stated.substr(1)
                                 : job.absolute(stated);
    const auto bytes = try_read_file(path, kMaxSpecBytes + 1);
    if (!bytes) field.error(format("cannot read {}: {}", path, error_text(errno)));
    const auto source = bytes ? decode_source(path, *bytes, diagnostics_) : nullptr;
    if (!source) return;
    for (int number = 0; const std::string& line : split(source->text, '\n')) {
      const std::string_view rest = trim(line);
      const std::string host(rest.substr(0, rest.find_first_of(" \t#")));
      ++number;
      if (!host.empty())
        add(host, {{source, number, static_cast<int>(line.find(host)) + 1}, "hostfile"});
    }
    if (hosts.empty()) field.error(path + " names no host");
  }

  Strings hosts;

 private:
  Diagnostics& diagnostics_;
  std::set<std::string> seen_;
};

}  // namespace

SshOptions read_ssh_target(const Job& job, bool reads_hostfile, Diagnostics& diagnostics) {
  Fields fields(Field(job.target.options, "target", diagnostics));
  SshOptions options{.ssh = {read_ssh_options(fields["sshOptions"])},
                     .interface = fields["interface"].text().value_or(""),
                     .same_versions = fields["sameVersions"].boolean().value_or(true)};
  if (fields["directory"]) options.ssh.directory = read_far_path(fields["directory"]);
  if (fields["executable"]) options.ssh.executable = read_far_path(fields["executable"]);
  options.ssh.lost_after = fields["lostAfter"].duration().value_or(options.ssh.lost_after);
  if (options.ssh.lost_after < std::chrono::seconds(5) ||
      options.ssh.lost_after > std::chrono::days(1))
    fields["lostAfter"].expected("a time from 5s to 24h");
  for (const Field& item : fields["setup"].one_or_more())
    options.setup.push_back(item.text().value_or(""));
  HostList list(diagnostics);
  for (const Field& item : fields["hosts"].one_or_more()) {
    for (const std::string& host : split(item.text().value_or(""), ','))
      list.add(std::string(trim(host)), item.place());
  }
  // `--on ssh://` gives hosts to a profile that may have a file.
  if (fields["hostfile"].text() && !fields["hosts"] && reads_hostfile)
    list.add_file(job, fields["hostfile"]);
  options.hosts = std::move(list.hosts);
  fields.redirect({"user", "port", "identityFile"},
                  "say that in ~/.ssh/config, or in `sshOptions`");
  return options;
}

}  // namespace covey
