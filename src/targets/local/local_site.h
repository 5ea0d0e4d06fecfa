#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "job/frameworks/gang.h"
#include "job/frameworks/site.h"
#include "targets/host/host_job.h"
#include "targets/host/machine.h"
#include "targets/host/ports.h"

namespace covey {

// What a site has settled, and a later supervisor has to keep to.
struct SiteChoices {
  std::map<std::string, int> ports;
  std::string scratch;

  bool operator==(const SiteChoices&) const = default;
};

// This machine, for one attempt. What it reserves is given back when it is destroyed.
class LocalSite final : public Site {
 public:
  // A preview reserves nothing, and shows the frameworks' usual ports.
  enum class Mode : uint8_t { kPreview, kReal };

  LocalSite(const HostJob& job, int attempt, std::string files, Mode mode);
  LocalSite(const LocalSite&) = delete;
  LocalSite& operator=(const LocalSite&) = delete;
  ~LocalSite() override;

  const SiteChoices& choices() const { return choices_; }
  void adopt(SiteChoices choices);

  const Facts& facts() const override { return facts_; }
  std::string host(const Role& role, int replica) const override;
  std::string name(const Role& role, int replica) const override;
  std::string address(const Role& role, int replica) const override;
  Strings own_hosts() const override;
  std::string secret(const Setting& setting) const override;
  int port(const std::string& name, PortWish wish) override;
  std::optional<Strings> gpus(const Role& role, int replica) const override;
  bool may_see_accelerators(const Role& role) const override;
  int cpus_per_process(const Role& role) const override;
  std::optional<std::string> inherited(const std::string& name) const override;
  std::string command_socket(const Role& role, int replica) const override;
  std::optional<std::string> tool_for(const std::string& python, const std::string& package,
                                      const std::string& tool) const override;
  std::string scratch() override;
  std::string key_file() override;
  Json call_plugin(const std::string& name, const Json& request) override;

 private:
  const HostJob& job_;
  int attempt_;
  Mode mode_;
  Facts facts_;
  int cpus_;
  PortReservations reservations_;
  SiteChoices choices_;
  std::unordered_set<int> previewed_ports_;

  std::string key_file_;
};

}  // namespace covey
