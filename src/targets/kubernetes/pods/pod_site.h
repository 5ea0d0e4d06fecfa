#pragma once

#include <functional>

#include "job/frameworks/site.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

// A job's pods. Their names and ports are the same in every attempt.
class PodSite final : public Site {
 public:
  using PluginCaller = std::function<Json(const std::string& name, const Json& request)>;

  // Without `caller`, users' plugins say what the job's terms have recorded.
  explicit PodSite(const PodJob& job, PluginCaller caller = {});

  // For people: a deferred value is shown as `$(NAME)`.
  void show_references() { shows_references_ = true; }

  std::string hostname(const Role& role, int replica) const;
  int gate_port(const Role& role, int replica) const;

  const Facts& facts() const override { return facts_; }
  std::string host(const Role& role, int replica) const override;
  std::string code_directory(const Role& role) const override;
  Strings own_hosts() const override { return {job_.terms.service}; }
  std::optional<std::string> deferred(std::string_view name) const override;
  int port(const std::string& /*name*/, PortWish wish) override { return wish.usual; }
  std::optional<Strings> gpus(const Role& /*role*/, int /*replica*/) const override { return {}; }
  bool may_see_accelerators(const Role& role) const override;
  int cpus_per_process(const Role& role) const override;
  std::optional<std::string> inherited(const std::string& name) const override;
  std::string command_socket(const Role& role, int replica) const override;
  std::string remote_command_socket(const Role& role, int replica) const override;
  std::string key_file() override { return kPodKey; }
  std::string scratch() override { return "/tmp"; }
  Json call_plugin(const std::string& name, const Json& request) override;

 private:
  const PodJob& job_;
  PluginCaller caller_;
  Facts facts_;
  bool shows_references_ = false;
  bool shares_network_ = false;
};

inline constexpr int kUsualGatePort = 29411;

}  // namespace covey
