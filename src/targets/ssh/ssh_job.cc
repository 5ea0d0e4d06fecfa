#include "targets/ssh/ssh_job.h"

#include <algorithm>

#include "base/format.h"
#include "job/frameworks/registry.h"
#include "job/spec/restarts.h"
#include "runtime/store/revival.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/nodes/node_access.h"
#include "targets/nodes/node_order.h"
#include "targets/remote/far_job.h"
#include "targets/ssh/host_choice.h"
#include "targets/ssh/ssh_supervisor.h"

namespace covey {
namespace {

// Opens the job's directory on each, and returns the path by which all will know it.
std::string open_directories(Roster& hosts, const std::string& name) {
  hosts.require(
      [&](Member& host) { host.presence = host.session->ask({{"type", "open"}, {"name", name}}); });
  const NodeDir first{hosts.front().presence.path};
  const auto has_it = [&](const Member& host) { return host.presence.path == first.path; };
  return std::ranges::all_of(hosts, has_it) ? first.path : first.alias().path;
}

std::string holder_name(const std::string& id) {
  return format("job {} of {}@{}", id, get_env("USER").value_or("a user"), host_name());
}

// From here on the keepers need no session, and only the head's is kept.
FarLaunch hand_over(Roster& hosts, StandingTerms nodes, Json order, FarNote& note) {
  hosts.require([](Member& host) { host.session->ask({{"type", "commit"}}); });
  Member& head = hosts[nodes.head];
  note.head = head.name;
  note.path = head.presence.path;
  note.hosts.clear();
  note.lost.clear();
  for (Member& host : hosts) {
    note.hosts.push_back(host.name);
    note.has_collection = note.has_collection || host.presence.disk != head.presence.disk;
    host.presence.path.clear();
  }
  nodes.is_relaunch = note.start > 0;
  nodes.keeps_copy = !note.terms.empty();
  order["nodes"] = nodes;
  FarLaunch launch{std::move(head.session), std::move(order)};
  hosts.dismiss();
  return launch;
}

void find_job_on(Roster& hosts, const Strings& names, const FarNote& note, Attendant& attendant) {
  for (const std::string& name : names) hosts.push_back({name});
  hosts.ask_all([&](Member& host) {
    host.session = std::make_unique<Session>(host.name, note.ssh.in_a_hurry(), attendant);
    host.presence = host.session->ask({{"type", "open"}, {"name", note.name}, {"existing", true}});
    if (host.presence.path.empty()) throw Error(host.name + " no longer has the job's files");
  });
}

bool is_abandoned(const JobDir& dir, const FarNote& note) {
  Strings others = note.voters();
  std::erase(others, note.head);
  Attendant attendant(id_of(dir));
  Roster hosts;
  find_job_on(hosts, others, note, attendant);
  const auto votes = std::ranges::count_if(
      hosts, [](const Member& host) { return host.problem.empty() && !host.presence.has_keeper; });
  return votes > 0 && is_majority(static_cast<size_t>(votes), note.voters().size());
}

// On the job's hosts that answer, which have its code already.
FarLaunch relaunch(const JobDir& dir, FarNote& note) {
  Json order = Json::parse(note.terms);
  if (const Fd kept = open_kept_order(dir))
    order["secrets"] = Json::from_msgpack(read_all(kept.get()));
  Diagnostics reported_before;
  const NodeOrder job = read_node_order(order.at("job"), {});
  const Gang gang = check_job(job.job, reported_before);
  const SshOptions options = read_ssh_target(job.job, false, reported_before);
  SurveyRequest survey = survey_for(gang);
  survey.setup = options.setup;
  Attendant attendant(id_of(dir));
  Roster hosts;
  find_job_on(hosts, note.hosts, note, attendant);
  int latest = 0;
  for (const Member& host : hosts) latest = std::max(latest, host.presence.attempt);
  hosts.ask_all([&](Member& host) {
    // What it wrote back then would replace newer checkpoints.
    if (host.presence.attempt > 0 && host.presence.attempt < latest)
      throw Error(format("the job has gone on without {}", host.name));
    host.session->ask({{"type", "stop"}});
    host.facts = host.session->ask({{"type", "survey"}, {"survey", survey}});
  });
  Strings problems;
  for (const Member& host : hosts) problems.push_back(host.problem);
  std::erase(problems, "");
  try {
    if (problems.size() == hosts.size()) throw Error(join(problems, "\n"));
    place_on_hosts(hosts, gang.job);
    std::erase_if(hosts, [](const Member& host) { return !host.problem.empty(); });
    // The collected files are on the old head, and a copy of them on one other.
    const auto head = std::ranges::max_element(hosts, {}, [&](const Member& host) {
      const bool has_copy =
          host.presence.has_collection && std::ranges::count(note.lost, host.name) == 0;
      return std::pair(host.name == note.head, has_copy);
    });
    const StandingTerms nodes =
        start_keepers(hosts, {note.ssh, job.dir.path, holder_name(job.id), options.interface,
                              static_cast<size_t>(head - hosts.begin())});
    if (head->name != note.head)
      problems.push_back(format("{} keeps its part of the job in {}", note.head, note.path));
    if (head->name != note.head && note.has_collection) {
      note.has_files = head->presence.has_collection;
      order["hasCopy"] = note.has_files;
    }
    FarLaunch launch = hand_over(hosts, nodes, std::move(order), note);
    launch.remarks = problems;
    launch.remarks.push_back(format("starting again on {}", some_of(note.hosts)));
    return launch;
  } catch (const Error& error) {
    throw PassingError(error.what());
  }
}

FarHooks hooks_after_launch(const JobDir& dir, bool may_relaunch) {
  FarHooks hooks{.is_abandoned = [dir](const FarNote& note) { return is_abandoned(dir, note); }};
  if (may_relaunch) hooks.relaunch = [dir](FarNote& note) { return relaunch(dir, note); };
  return hooks;
}

class SshJob final : public FarJob {
 public:
  SshJob(JobRequest request, Diagnostics& diagnostics) : FarJob(std::move(request), diagnostics) {
    if (request_.purpose == Purpose::kCheck || diagnostics.has_errors()) return;
    options_ = read_ssh_target(request_.job, true, diagnostics);
    if (options_.hosts.empty() && !diagnostics.has_errors())
      diagnostics.error(request_.job.where("target"), "names no hosts",
                        "write --on ssh://box1,box2, or set `hosts` or `hostfile` in a profile");
    if (request_.purpose != Purpose::kPlan || diagnostics.has_errors()) return;
    try {
      Attendant attendant(name_);
      check(attendant);
      Roster others;
      layout_ = choose_hosts(hosts_, others, gang().job).layout;
      pass_over(others);
      hosts_.dismiss();
      for (const std::string& remark : remarks_) diagnostics.warning({{}, "hosts"}, remark);
    } catch (const Error& error) {
      diagnostics.warning({{}, "hosts"}, error.what(), "the plan has made-up hosts");
    }
  }

  std::unique_ptr<Site> preview() override {
    const Role* elastic = gang().job.elastic_role();
    const bool is_whole =
        layout_ &&
        (elastic == nullptr ||
         std::ssize(layout_->places[static_cast<size_t>(elastic - gang().job.roles.data())]) ==
             elastic->replicas);
    return preview_on(is_whole ? *layout_ : NodeLayout::imagined(gang().job), options_.interface);
  }

  // A server's job waits for its GPUs, and that in its deputy, where it can be cancelled.
  void verify() override {
    if (request_.options.queued) return;
    Attendant attendant(request_.id);
    muster(attendant);
  }

 private:
  void check(Attendant& attendant) {
    raise_open_file_limit();
    const Shipment* code = request_.is_to_run() ? shipment() : nullptr;
    remarks_ = check_hosts(hosts_, options_, gang().job, survey_for(gang()),
                           code != nullptr ? code->bytes() : 0, attendant);
  }

  void pass_over(const Roster& others) {
    for (const Member& host : others) {
      if (!host.problem.empty())
        remarks_.push_back(format("going on without {} ({})", host.name, host.problem));
    }
  }

  // The list is as it was before choose_hosts(), with the same sessions.
  void take_back(Roster& others) {
    hosts_.ask_all([](Member& host) { host.session->ask({{"type", "stop"}}); });
    std::ranges::move(others, std::back_inserter(hosts_));
    std::map<std::string, size_t> places;
    for (const std::string& host : options_.hosts) places.emplace(host, places.size());
    std::ranges::sort(hosts_, {}, [&](const Member& host) { return places.at(host.name); });
  }

  void muster(Attendant& attendant) {
    if (!nodes_) check(attendant);
    while (!nodes_) {
      Roster others;
      const HostChoice choice = choose_hosts(hosts_, others, gang().job);
      try {
        path_ = open_directories(hosts_, name_);
        nodes_ = start_keepers(hosts_, {options_.ssh, path_, holder_name(request_.id),
                                        options_.interface, choice.head, choice.gpus});
        pass_over(others);
      } catch (const OutOfReach& error) {
        take_back(others);
        std::ranges::find(hosts_, error.host, &Member::name)->problem = error.what();
      } catch (const PassingError&) {
        take_back(others);
        throw;
      }
    }
    if (const auto& roles = gang().job.roles; options_.hosts.size() > 1 && roles.size() == 1 &&
                                              roles[0].replicas == 1 &&
                                              roles[0].process_count() > 1) {
      remarks_.push_back(format(
          "all {} processes are one replica, and run on {}; --replicas spreads a job over hosts",
          roles[0].process_count(), hosts_[nodes_->head].name));
    }
    std::vector<Session*> owners;
    for (const Member& host : hosts_) {
      if (host.presence.is_owner) owners.push_back(host.session.get());
    }
    send_code(owners, attendant);
  }

  FarNote first_note() const override { return {options_.ssh, kSshCommand}; }

  FarHooks hooks() override {
    FarHooks hooks = hooks_after_launch(request_.dir, is_resumable(gang().job));
    hooks.launch = [this](FarNote& note) {
      Attendant attendant(request_.id);
      muster(attendant);
      Json order = order_for({path_});
      if (is_resumable(gang().job)) {
        note.terms = dump({{"job", order["job"]}});
        std::string secrets;
        Json::to_msgpack(order["secrets"], secrets);
        keep_order(request_.dir, secrets);
      }
      return hand_over(hosts_, nodes_.value(), std::move(order), note);
    };
    return hooks;
  }

  SshOptions options_;
  std::string path_;
  std::optional<StandingTerms> nodes_;
  std::optional<NodeLayout> layout_;
};

}  // namespace

std::unique_ptr<PreparedJob> prepare_ssh_job(JobRequest request, Diagnostics& diagnostics) {
  return std::make_unique<SshJob>(std::move(request), diagnostics);
}

void resume_ssh_job(Supervision supervision, const Json& note) {
  const auto saved = note.get<FarNote>();
  FarHooks hooks = hooks_after_launch(supervision.dir, !saved.terms.empty());
  act_as_far_deputy(std::move(supervision), saved, std::move(hooks));
}

Finding examine_hosts(const std::string& topic, const Job& job) {
  Diagnostics found;
  const SshOptions options = read_ssh_target(job, true, found);
  try {
    throw_if_errors(found);
    if (options.hosts.empty())
      return {topic, Health::kAbsent, "no hosts are named",
              "--on ssh://box1,box2 needs no profile"};
    SurveyRequest survey{.python = "python3", .wants_gpus = true};
    for (const BuiltIn& plugin : built_in_plugins()) {
      if (plugin.is_framework()) survey.packages.emplace_back(plugin.package);
    }
    Job all;
    all.roles.push_back({.replicas = static_cast<int>(options.hosts.size())});
    SshOptions lenient = options;
    lenient.same_versions = false;
    raise_open_file_limit();
    Attendant attendant("doctor");
    Roster hosts;
    const Strings differences = check_hosts(hosts, lenient, all, survey, 0, attendant);
    start_keepers(hosts, {options.ssh, open_directories(hosts, "doctor-" + random_hex(4)), "",
                          options.interface});
    int gpus = 0;
    for (const Member& host : hosts) gpus += host.facts.gpus;
    if (!differences.empty())
      return {topic, Health::kWarning, join(differences, "; "),
              "`setup` can choose an environment"};
    return {
        topic, Health::kOk,
        format("{} up, with {}", counted(std::ssize(hosts), "host"), counted(gpus, "free GPU"))};
  } catch (const Error& error) {
    return {topic, Health::kBroken, replace_all(error.what(), "\n", "; "),
            "see whether `ssh HOST true` works"};
  }
}

}  // namespace covey
