#include "targets/remote/survey.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>

#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "base/utf8.h"
#include "system/os/capture.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/gpus.h"

namespace covey {

COVEY_JSON_MEMBERS(SurveyRequest, setup, is_login, programs, python, packages, wants_gpus)
COVEY_JSON_MEMBERS(HostAddress, address, interface, network, speed, is_signed_in)
COVEY_JSON_MEMBERS(HostFacts, name, root, cpus, gpus, gpu_holders, free_bytes, has_room, addresses,
                   versions)

namespace {

constexpr const char* kPackageVersions =
#include "package_versions_text.h"
    ;

// Each step is announced on descriptor 9, and the variables follow the last.
void run_setup(const SurveyRequest& request) {
  constexpr std::string_view kStep = "covey-step";
  std::string script = "exec 9>&1 >&2\n";
  // A profile may set PATH anew, and drop what sshd or the user's own shell had added.
  if (request.is_login)
    script += format("PATH=$PATH:{}\n", shell_quote(get_env("PATH").value_or("")));
  const std::string announce = format(R"(printf '\0{}\0' >&9)", kStep);
  for (const std::string& line : request.setup)
    script += format("{}; eval {} || exit\n", announce, shell_quote(line));
  script += announce + "; exec /usr/bin/env -0 >&9\n";
  const Captured result =
      capture({{"bash", request.is_login ? "-lc" : "-c", script}, current_environment()}, {},
              {std::chrono::minutes(30), size_t{64} << 20U});
  Strings entries = split(result.output, '\0');
  const auto steps = static_cast<size_t>(std::ranges::count(entries, kStep));
  if (steps <= request.setup.size() || !result.status.ok()) {
    if (steps == 0 && result.status.ok())
      throw Error(
          "bash's start-up files end the shell, as `exec zsh` does; do that only if the shell is "
          "interactive: [[ $- == *i* ]] && exec zsh");
    const Strings said = split(trim(result.errors), '\n');
    const bool is_line = steps > 0 && steps <= request.setup.size();
    throw Error(
        format("{} ended with code {}{}",
               is_line ? format("set-up line {}, {},", steps, quote(request.setup[steps - 1]))
                       : "its login shell",
               result.status.shell_code(), said.empty() ? "" : ": " + printable(said.back())));
  }
  entries.erase(entries.begin(), std::find(entries.rbegin(), entries.rend(), kStep).base());
  std::erase(entries, "");
  replace_environment(entries);
}

template <typename Number>
std::pair<std::string, std::string> address_and_network(int family, Number number, Number mask) {
  const auto text = [family](const Number& value) {
    std::array<char, INET6_ADDRSTRLEN> buffer{};
    return std::string(inet_ntop(family, &value, buffer.data(), buffer.size()));
  };
  auto bytes = std::bit_cast<std::array<uint8_t, sizeof(Number)>>(number);
  int prefix = 0;
  for (size_t at = 0; const uint8_t bits : std::bit_cast<decltype(bytes)>(mask)) {
    bytes.at(at++) &= bits;
    prefix += std::popcount(bits);
  }
  return {text(number), format("{}/{}", text(std::bit_cast<Number>(bytes)), prefix)};
}

std::vector<HostAddress> own_addresses() {
  const Strings connection = split(get_env("SSH_CONNECTION").value_or(""), ' ');
  std::vector<HostAddress> found;
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) throw_errno("cannot list its addresses");
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_netmask == nullptr ||
        (one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING)
      continue;
    HostAddress entry{.interface = one->ifa_name};
    if (one->ifa_addr->sa_family == AF_INET) {
      const auto number = [](sockaddr* any) {
        return reinterpret_cast<sockaddr_in*>(any)->sin_addr;
      };
      std::tie(entry.address, entry.network) =
          address_and_network(AF_INET, number(one->ifa_addr), number(one->ifa_netmask));
    } else if (one->ifa_addr->sa_family == AF_INET6) {
      const auto number = [](sockaddr* any) {
        return reinterpret_cast<sockaddr_in6*>(any)->sin6_addr;
      };
      std::tie(entry.address, entry.network) =
          address_and_network(AF_INET6, number(one->ifa_addr), number(one->ifa_netmask));
    }
    if (entry.address.empty() || entry.address.starts_with("fe80:")) continue;
    const auto speed = try_read_file(format("/sys/class/net/{}/speed", entry.interface));
    entry.speed = std::max<int64_t>(parse_integer(trim(speed.value_or(""))).value_or(0), 0);
    entry.is_signed_in = connection.size() > 2 && connection[2] == entry.address;
    found.push_back(std::move(entry));
  }
  freeifaddrs(all);
  return found;
}

std::map<std::string, std::string> find_versions(const SurveyRequest& request) {
  std::map<std::string, std::string> versions;
  for (const std::string& program : request.programs) {
    const auto path = find_program(program, get_env("PATH").value_or(""));
    if (path && exists(*path)) versions[program] = "";
  }
  if (request.python.empty()) return versions;
  Strings argv{request.python, "-c", kPackageVersions};
  argv.insert(argv.end(), request.packages.begin(), request.packages.end());
  for (const std::string& line : ask_program(argv).value_or(Strings())) {
    const Strings words = split(line, ' ');
    if (!words.empty() &&
        (words[0] == "Python" || std::ranges::count(request.packages, words[0]) > 0))
      versions[words[0]] = words.size() > 1 ? words[1] : "";
  }
  return versions;
}

}  // namespace

HostFacts survey_host(const SurveyRequest& request, const std::string& root) {
  if (request.is_login || !request.setup.empty()) run_setup(request);
  make_directories(root, 0700);
  const FreeGpus gpus = request.wants_gpus ? find_free_gpus() : FreeGpus();
  return {.name = host_name(),
          .root = root,
          .cpus = usable_cpus(),
          .gpus = static_cast<int>(gpus.gpus.size()),
          .gpu_holders = gpus.holders,
          .free_bytes = disk_space(root).value_or(DiskSpace{0, UINT64_MAX}).free,
          .has_room = has_room(root),
          .addresses = own_addresses(),
          .versions = find_versions(request)};
}

}  // namespace covey
