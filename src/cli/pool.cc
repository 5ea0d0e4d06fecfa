#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "pool/actor_logs.h"
#include "pool/presence.h"
#include "pool/service.h"
#include "pool/visit.h"
#include "system/http/tcp.h"
#include "system/os/system.h"

namespace covey {
namespace {

using pool::is_same_pool;
using pool::pool_address;
using pool::PoolProcess;

Duration time_of_flag(std::string_view flag, const std::string& text, Duration least) {
  const std::optional<Duration> time = parse_duration(text);
  if (!time || *time < least || *time > std::chrono::hours(24)) {
    throw Error(format("{} expects a time from {} to 1d, found {}", flag, format_duration(least),
                       quote(text)));
  }
  return *time;
}

std::string slots_text(const Json& slots) {
  return format("{}/{}", slots.at("used").get<int>(), slots.at("total").get<int>());
}

std::string shown_text(const Json& value) {
  return value.is_null() ? "-"
                         : printable(value.is_string() ? value.get<std::string>() : dump(value));
}

std::string format_pool(const Json& pool) {
  const auto used_and_free = [&](const char* key) {
    return format("{} used, {} free", shown_text(pool[key]["used"]), shown_text(pool[key]["free"]));
  };
  std::string text = format_table({{"Pool:", shown_text(pool["address"])},
                                   {"CPUs:", used_and_free("cpus")},
                                   {"GPUs:", used_and_free("gpus")},
                                   {"Queued:", shown_text(pool["queued"])}});
  const auto add_table = [&](const char* key, const Strings& titles, const Strings& keys) {
    std::vector<Strings> rows{titles};
    for (const Json& item : pool[key]) {
      Strings& row = rows.emplace_back();
      for (const std::string& name : keys) {
        row.push_back(item[name].is_object() ? slots_text(item[name]) : shown_text(item[name]));
      }
    }
    if (rows.size() > 1) text += "\n" + format_table(rows);
  };
  add_table("workers", {"WORKER", "HOST", "CPUS", "GPUS"}, {"id", "host", "cpus", "gpus"});
  add_table("clients", {"CLIENT", "HOST", "PID", "ACTORS", "SCRIPT"},
            {"id", "host", "pid", "actors", "script"});
  add_table("actors", {"ACTOR", "CLASS", "NAME", "STATE", "WORKER", "RESTARTS", "REASON"},
            {"id", "class", "name", "state", "worker", "restarts", "reason"});
  return text;
}

// The flags of PARL's `xparl`, for which `covey pool` can stand in.
struct XparlFlags {
  std::optional<std::string> address, gpus, log_ports;
  std::optional<int> cpus, monitor_port;
  bool is_gpu_cluster = false;
  bool is_debugging = false;

  bool is_about_worker() const { return cpus || gpus || log_ports; }
  bool is_about_head() const { return is_gpu_cluster || monitor_port || is_debugging; }
};

class PoolCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {{"ACTION", &action_,
             "start, join, status, logs, leave, stop or key; or xparl's connect", "", true},
            {"ADDRESS", &address_, "The head's HOST:PORT (default: this machine's one pool)"},
            {"--port", &port_, "The head's port; for start, 0 picks one (default: 8010)", "P"},
            {"--host", &host_,
             "start: the address to listen on (default: 127.0.0.1). join: this machine's address, "
             "as the others reach it",
             "HOST"},
            {"--cpus", &cpus_, "start, join: how many CPU slots to offer (default: all CPUs)", "N"},
            {"--gpus", &gpus_, "start, join: how many GPUs to offer (default: all)", "N"},
            {"--python", &python_, "start, join: the actors' interpreter", "PATH"},
            {"--preload", &preload_, "start, join: modules to import once, like torch,gymnasium",
             "LIST"},
            {"--foreground", &foreground_, "start, join: stay until stopped"},
            {"--silence", &silence_, "start: after this, a silent machine is lost (default: 10s)",
             "TIME"},
            {"--wait", &wait_, "join: how long to try to reach the head (default: 5s)", "TIME"},
            {"--actor", &actor_, "logs: the actor's id or name", "ACTOR"},
            {"--tail", &tail_, "logs: only the last N lines", "N", false, 1},
            {"--key-file", &key_file_, "The pool's key (default: $COVEY_POOL_KEY, or your own)",
             "FILE"},
            json_argument(&json_),
            {"--address", &xparl_.address, "As in xparl: the same as ADDRESS", "HOST:PORT"},
            {"--cpu_num", &xparl_.cpus, "As in xparl: like --cpus, but for connect 0 is all", "N"},
            {"--gpu", &xparl_.gpus, "As in xparl: the GPUs to offer, like 0,1", "LIST"},
            {"--gpu_cluster", &xparl_.is_gpu_cluster, "As in xparl: start a pool for GPUs only"},
            {"--monitor_port", &xparl_.monitor_port, "From xparl, and without effect", "P"},
            {"--log_server_port_range", &xparl_.log_ports, "From xparl, and without effect", "A-B"},
            {"--debug", &xparl_.is_debugging, "From xparl, and without effect"}};
  }

  int run() override {
    action_ = choose_action("pool", action_,
                            {"start", "join", "status", "logs", "leave", "stop", "key", "connect"});
    translate_xparl();
    refuse_stray_flags();
    if (action_ == "start") start();
    if (action_ == "join") join_pool();
    if (action_ == "status") show_status();
    if (action_ == "logs") show_log();
    if (action_ == "leave") leave();
    if (action_ == "stop") stop();
    if (action_ == "key") show("key", pool::pool_key(key_file_, pool::IfAbsent::kMake));
    return kExitSuccess;
  }

 private:
  void only_for(bool is_given, const char* what, const Strings& actions) const {
    if (is_given && std::ranges::count(actions, action_) == 0)
      throw Error(format("{} is for `covey pool {}`", what, join(actions, "|")));
  }

  // With any of xparl's words, a machine offers what it would there: only the GPUs that are named.
  void translate_xparl() {
    if (xparl_.address && address_) throw Error("give ADDRESS or --address, and not both");
    if (xparl_.address) address_ = xparl_.address;
    only_for(xparl_.is_about_worker(), "each of --cpu_num, --gpu and --log_server_port_range",
             {"start", "join", "connect"});
    only_for(xparl_.is_about_head(), "each of --gpu_cluster, --monitor_port and --debug",
             {"start"});
    const bool is_connect = action_ == "connect";
    if (!is_connect && !xparl_.is_about_worker() && !xparl_.is_about_head()) return;
    if (is_connect) action_ = "join";

    if (xparl_.cpus && cpus_) throw Error("give --cpus or --cpu_num, and not both");
    if (xparl_.gpus && gpus_) throw Error("give --gpus or --gpu, and not both");
    if (xparl_.gpus && !xparl_.gpus->empty()) named_gpus_ = split(*xparl_.gpus, ',');
    if (!gpus_) gpus_ = static_cast<int>(named_gpus_.size());
    if (!cpus_ && (xparl_.is_gpu_cluster || (is_connect && !named_gpus_.empty()))) cpus_ = 0;
    if (!cpus_ && !(is_connect && xparl_.cpus == 0)) cpus_ = xparl_.cpus;

    if (xparl_.monitor_port || xparl_.log_ports)
      print_remark("a pool has no web pages; use `covey pool status` and `covey pool logs`");
    if (action_ == "start" && !host_)
      print_remark("other machines can join only a pool that was started with --host 0.0.0.0");
  }

  void refuse_stray_flags() const {
    only_for(host_ || cpus_ || gpus_ || python_ || !preload_.empty() || foreground_,
             "each of --host, --cpus, --gpus, --python, --preload and --foreground",
             {"start", "join"});
    only_for(silence_.has_value(), "--silence", {"start"});
    only_for(wait_.has_value(), "--wait", {"join"});
    only_for(actor_ || tail_, "each of --actor and --tail", {"logs"});
    only_for(address_.has_value(), "ADDRESS", {"join", "status", "logs", "leave", "stop"});
    if (address_ && port_) throw Error("give ADDRESS or --port, and not both");
    if (port_ > 65535) throw Error("--port expects a number up to 65535");
  }

  void show(const char* key, const std::string& value) const {
    json_ ? print_json({{key, value}}) : print_data(value + "\n");
  }

  pool::PoolSettings worker_settings(const std::string& address, const std::string& key) const {
    pool::PoolSettings settings{.address = address,
                                .key = key,
                                .has_worker = true,
                                .cpus = cpus_.value_or(usable_cpus()),
                                .gpus = gpus_,
                                .named_gpus = named_gpus_,
                                .preload = split(join(preload_, ","), ',')};
    if (python_) settings.python = {*python_};
    return settings;
  }

  void serve_here(const pool::PoolSettings& settings) const {
    pool::serve_pool(
        settings, [&](const std::string& address) { show("address", address); }, print_remark);
  }

  void start() const {
    const HostPort address{host_.value_or("127.0.0.1"), port_.value_or(pool::kDefaultPort)};
    if (!parse_host_port(address.text()))
      throw Error("--host expects a name or an address, found " + quote(address.host));
    pool::PoolSettings settings =
        worker_settings(address.text(), pool::pool_key(key_file_, pool::IfAbsent::kMake));
    if (silence_) settings.silence = time_of_flag("--silence", *silence_, std::chrono::seconds(1));
    settings.is_heads_worker = true;
    settings.needs_gpus = xparl_.is_gpu_cluster;
    settings.needs_cpus = xparl_.cpus && !xparl_.is_gpu_cluster && gpus_ == 0;
    const auto is_still_there = [&](const PoolProcess& other) {
      return address.port != 0 && other.settings.is_heads_worker && !other.settings.has_head &&
             is_same_pool(other.settings.address, settings.address);
    };
    settings.has_worker = (settings.cpus > 0 || gpus_ > 0) &&
                          std::ranges::none_of(pool::pool_processes(), is_still_there);
    pool::PoolSettings head = settings;
    head.has_head = true;
    if (foreground_) {
      serve_here(head);
      return;
    }
    // Apart, so that the actors outlive a head that is restarted.
    head.has_worker = false;
    settings.address = pool::start_in_background(head);
    try {
      if (settings.has_worker) pool::start_in_background(settings);
    } catch (const Error&) {
      for (const PoolProcess& process : processes_of(settings.address)) {
        if (process.settings.has_head) end_process(process);
      }
      throw;
    }
    show("address", settings.address);
  }

  void join_pool() const {
    if (!address_ && !port_) throw Error("say which pool: covey pool join HOST:PORT");
    pool::PoolSettings settings = worker_settings(chosen_address(), access("").key);
    settings.advertised_host = host_.value_or("");
    if (wait_) settings.patience = time_of_flag("--wait", *wait_, std::chrono::seconds(1));
    if (foreground_) {
      serve_here(settings);
    } else {
      show("address", pool::start_in_background(settings));
    }
  }

  static std::vector<PoolProcess> processes_of(const std::string& address) {
    std::vector<PoolProcess> processes = pool::pool_processes();
    std::erase_if(processes, [&](const PoolProcess& process) {
      return !is_same_pool(process.settings.address, address);
    });
    return processes;
  }

  Strings meant_addresses() const {
    if (port_) return {pool_address(std::to_string(*port_)).text()};
    if (address_) return {pool_address(*address_).text()};
    if (const std::string given = get_env("COVEY_POOL").value_or(""); !given.empty())
      return {given};
    Strings addresses;
    for (const PoolProcess& process : pool::pool_processes()) {
      const auto is_same = [&](const std::string& known) {
        return is_same_pool(known, process.settings.address);
      };
      if (std::ranges::none_of(addresses, is_same)) addresses.push_back(process.settings.address);
    }
    std::ranges::sort(addresses);
    if (addresses.empty()) {
      throw Error("no pool of yours runs on this machine; give an ADDRESS, or `covey pool start`",
                  kExitUnavailable);
    }
    return addresses;
  }

  std::string chosen_address() const {
    const Strings addresses = meant_addresses();
    if (addresses.size() > 1) throw Error("say which pool: " + join(addresses, " or "));
    return addresses.front();
  }

  pool::PoolAccess access(const std::string& address) const {
    return {address, pool::pool_key(key_file_, pool::IfAbsent::kFail)};
  }

  void show_status() const {
    if (json_) {
      print_json(pool_status(access(chosen_address())));
      return;
    }
    Strings texts;
    for (const std::string& address : meant_addresses())
      texts.push_back(format_pool(pool_status(access(address))));
    print_data(join(texts, "\n"));
  }

  // The log of an actor whose head was on this machine outlasts the pool.
  void show_log() const {
    if (!actor_) throw Error("say which actor: covey pool logs --actor ID");
    const pool::ActorLogs logs(pool::pools_directory() + "/logs");
    std::optional<std::string> text = logs.read(*actor_, static_cast<size_t>(tail_.value_or(0)));
    if (!text) text = actor_log(access(chosen_address()), *actor_, tail_.value_or(0));
    json_ ? print_json({{"log", *text}}) : print_data(*text);
  }

  void leave() const {
    const std::string address = chosen_address();
    std::vector<PoolProcess> workers = processes_of(address);
    std::erase_if(workers, [](const PoolProcess& process) { return process.settings.has_head; });
    if (workers.empty())
      throw Error(format("this machine has no worker in the pool at {}", address));
    std::ranges::for_each(workers, pool::end_process);
  }

  void stop() const {
    // Unless it is told which pool, it ends only what was started on this machine.
    const bool is_named = port_ || address_ || !get_env("COVEY_POOL").value_or("").empty();
    if (!is_named && pool::pool_processes().empty()) {
      print_remark("no pool of yours runs on this machine");
      return;
    }
    const std::string address = chosen_address();
    const std::vector<PoolProcess> processes = processes_of(address);
    const auto is_of_start = [](const PoolProcess& process) {
      return process.settings.has_head || process.settings.is_heads_worker;
    };
    if (!is_named && std::ranges::none_of(processes, is_of_start)) {
      leave();
      print_remark(
          format("this machine has left the pool; `covey pool stop {}` ends it on all", address));
      return;
    }
    try {
      stop_pool(access(address));
    } catch (const Error& error) {
      if (processes.empty()) throw;
      print_remark(format("{}; stopping only what runs on this machine", error.what()));
    }
    std::ranges::for_each(processes, pool::end_process);
  }

  std::string action_;
  std::optional<std::string> address_, host_, python_, silence_, wait_, actor_, key_file_;
  std::optional<int> port_, cpus_, gpus_, tail_;
  Strings preload_, named_gpus_;
  XparlFlags xparl_;
  bool foreground_ = false;
  bool json_ = false;
};

}  // namespace

const CommandEntry kPoolCommand{"pool",
                                "Start, join, show or stop a pool for Python's remote actors",
                                "  covey pool start --port 8010 --cpus 8\n"
                                "  covey pool start --host 0.0.0.0\n"
                                "  COVEY_POOL_KEY=... covey pool join head.example:8010\n"
                                "  covey pool status\n"
                                "  covey pool logs --actor learner --tail 100\n"
                                "  covey pool stop",
                                make_command<PoolCommand>};

}  // namespace covey
