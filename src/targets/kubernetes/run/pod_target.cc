#include "targets/kubernetes/run/pod_target.h"

#include <set>

#include "base/format.h"
#include "base/json.h"
#include "runtime/logs/log_index.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/run/kueue_groups.h"
#include "targets/kubernetes/run/placeholder_pods.h"
#include "targets/kubernetes/run/pod_removal.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestPlacement = 10min;
// A pod that is placed and has no container after this long has its events looked at.
constexpr Duration kUsualPodStart = 5s;
// Pods that have just been deleted may still hold the room for a moment.
constexpr Duration kRoomPatience = 4s;

// Runs each replica in a ReplicaPod, and keeps the gang together.
//
// No process starts until enough pods are ready. If only some pods find room, all are deleted and
// placed again, which costs no attempt. A run has ended only when its pod is gone or idle.
class PodTarget final : public Target {
 public:
  PodTarget(EventLoop& loop, TargetListener& listener, const PodJob& job, PodAccess access)
      : access_(std::move(access)),
        mailbox_(loop),
        requests_(access_.cluster, mailbox_.sender(), 4),
        transfers_(access_.cluster, mailbox_.sender(), 8),
        job_(job),
        site_(job_),
        planner_(std::in_place, job_.gang, site_, 1),
        around_{loop,
                mailbox_,
                requests_,
                transfers_,
                listener,
                job_,
                site_,
                access_,
                [this] { review_soon(); },
                [this] { return is_collecting(); }},
        placeholders_(around_),
        shrink_(loop),
        review_(loop),
        placement_(loop),
        inquiry_(loop),
        watch_(access_.cluster, mailbox_.sender(), job.path_of("pods"), pod_query(),
               {.on_change = [this](const Json& pod, bool is_gone) { observe(pod, is_gone); },
                .on_trouble = [this](const std::string& problem) { note_trouble(problem); }}) {
    raise_open_file_limit();
  }

  PodTarget(const PodTarget&) = delete;
  PodTarget& operator=(const PodTarget&) = delete;

  ~PodTarget() override {
    try {
      if (idle_.empty()) return;
      KubeApi api(access_.cluster, 30s);
      for (const auto& [run, pod] : idle_) api.remove(pod.path(), {1});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // They go with the job's other objects.
    }
  }

  void open_attempt(const OpenAttempt& opening) override {
    for (auto& [run, pod] : idle_) {
      // Once only: there may be no other node.
      const bool is_to_move = std::ranges::count(opening.shunned, pod.node()) >
                              std::ranges::count(opening_.shunned, pod.node());
      if (is_to_move || opening.size != opening_.size) pod.kill();
    }
    if (!opening.is_adopted) access_.files.end_attempt();
    rollbacks_ = 0;
    job_.shunned_nodes = opening.shunned;
    opening_ = opening;
    kueue_.open_attempt(opening.attempt);
    if (opening.is_adopted) list_earlier_pods();
    if (opening.size == 0) return;
    resize(job_.gang, opening.size);
    planner_.emplace(job_.gang, site_, 1);
  }

  void start(const ReplicaRun& run) override {
    // A new pod has the host name of the one that it replaces.
    if (!std::ranges::all_of(idle_, [](const auto& entry) { return entry.second.is_idle(); })) {
      deferred_.insert(run);
      return;
    }
    PodManifest manifest = pod_of(around_.job, site_, planner_.value(), run, rollbacks_);
    if (auto kept = idle_.extract({run.role, run.index})) {
      kept.key() = run;
      pods_.insert(std::move(kept)).position->second.reuse(run, manifest.launch.value());
      return;
    }
    if (is_under_kueue() && run.attempt != opening_.attempt) kueue_.seat_replacement(manifest);
    const std::string name = manifest.name;
    by_name_[name] = &pods_.try_emplace(run, around_, run, std::move(manifest)).first->second;
  }

  void adopt(const AdoptReplica& adoption) override {
    const ReplicaRun& run = adoption.run;
    PodManifest manifest = pod_of(around_.job, site_, planner_.value(), run, 0);
    const auto found =
        earlier_pods_.find({object_name(job_.gang.job.roles[run.role].name), run.index});
    const bool may_be_reused =
        manifest.launch && manifest.launch->may_stay && !manifest.launch->preload.empty();
    const bool is_its_own =
        found != earlier_pods_.end() && !(adoption.may_launch && is_being_deleted(found->second)) &&
        (number_in_label(found->second, kAttemptLabel) == run.attempt || may_be_reused);
    if (is_its_own) {
      const Json pod = std::move(earlier_pods_.extract(found).mapped());
      rollbacks_ = std::max(rollbacks_, number_in_label(pod, kRoundLabel));
      by_name_[name_in(pod)] =
          &pods_.try_emplace(run, around_, adoption, std::move(manifest), pod).first->second;
    } else if (adoption.may_launch) {
      // The last one of its name may still be on its way out.
      if (found != earlier_pods_.end())
        rollbacks_ = std::max(rollbacks_, number_in_label(found->second, kRoundLabel) + 1);
      start(run);
    } else {
      around_.listener.on_event(ReplicaEnded{run});
    }
  }

  void stop(const ReplicaRun& run) override { wind_up(run, &ReplicaPod::stop); }
  void kill(const ReplicaRun& run) override { wind_up(run, &ReplicaPod::kill); }

  int tell_agents(const AgentOrder& order) override {
    int told = 0;
    for (auto& [run, pod] : pods_) told += pod.tell_agent(order) ? 1 : 0;
    return told;
  }

 private:
  bool is_under_kueue() const { return job_.options.gang == GangScheduler::kKueue; }

  std::string pod_query() const {
    return by_label(format("{}={},{}", kJobLabel, job_.terms.id, kRoleLabel));
  }

  // Keeps each replica's latest pod for adopt(). The next review deletes those that are left.
  void list_earlier_pods() {
    const auto age = [](const Json& pod) {
      return std::pair(number_in_label(pod, kAttemptLabel), number_in_label(pod, kRoundLabel));
    };
    KubeApi(access_.cluster, 24h).list(job_.path_of("pods"), pod_query(), [&](Json& pod) {
      const auto [place, is_new] =
          number_in_label(pod, kRoundLabel) >= PlaceholderPods::kFirstRound
              ? std::pair(earlier_pods_.end(), false)
              : earlier_pods_.try_emplace({text_in(pod, {"metadata", "labels", kRoleLabel}),
                                           number_in_label(pod, kReplicaLabel)},
                                          pod);
      if (place != earlier_pods_.end() && age(place->second) < age(pod))
        std::swap(place->second, pod);
      if (!is_new) remove_stray(pod);
    });
    review_soon();
  }

  void remove_stray(const Json& pod) {
    requests_.add(
        [path = job_.path_of("pods", name_in(pod))](KubeApi& api) { api.remove(path, {1}); });
  }

  void wind_up(const ReplicaRun& run, void (ReplicaPod::*how)()) {
    placeholders_.recall(opening_.attempt);
    const bool was_withdrawn = withdrawn_.erase(run) + deferred_.erase(run) > 0;
    if (const auto found = pods_.find(run); found != pods_.end()) {
      (found->second.*how)();
    } else if (was_withdrawn) {
      around_.listener.on_event(ReplicaEnded{run});
    }
    review_soon();
  }

  bool is_collecting() const {
    return std::ranges::any_of(
        pods_, [](const auto& entry) { return entry.second.holds_up_deliveries(); });
  }

  void observe(const Json& pod, bool is_gone) {
    placeholders_.observe(pod, is_gone);
    kueue_.observe(pod, is_gone);
    if (!is_gone && is_held_in_vain(pod)) {
      requests_.add([path = job_.path_of("pods", name_in(pod))](KubeApi& api) {
        release_from_kueue(api, path);
      });
    }
    if (const auto found = by_name_.find(name_in(pod)); found != by_name_.end())
      found->second->observe(pod, is_gone);
  }

  void note_trouble(const std::string& problem) {
    if (!problem.empty() && !std::exchange(has_trouble_, true))
      remark(problem + "; the job carries on, and Covey keeps trying");
    has_trouble_ = !problem.empty();
  }

  void remark(const std::string& text) {
    around_.listener.on_output(remarks_of(pods_.empty() ? 1 : pods_.begin()->first.attempt),
                               text + "\n");
  }

  // A review takes time in the number of pods, so changes are gathered for it.
  void review_soon() {
    if (std::exchange(is_review_due_, true)) return;
    review_.set(Duration(50 * pods_.size()), [this] {
      is_review_due_ = false;
      for (const auto& [place, pod] : std::exchange(earlier_pods_, {})) remove_stray(pod);
      if (is_under_kueue()) review_groups();
      bury();
      for (const ReplicaRun& run : std::exchange(deferred_, {})) start(run);
      if (withdrawn_.empty() && deferred_.empty()) review_barrier();
      placeholders_.review();
      if (!withdrawn_.empty()) await_second_try();
    });
  }

  void bury() {
    std::erase_if(by_name_, [](const auto& entry) { return entry.second->is_over(); });
    std::vector<ReplicaRun> ended;
    std::erase_if(pods_, [&](const auto& entry) {
      if (entry.second.is_over() && entry.second.has_expired() &&
          !withdrawn_.contains(entry.first)) {
        deferred_.insert(entry.first);
        ++rollbacks_;  // A finalizer may still hold its name.
      } else if (entry.second.is_over() && !withdrawn_.contains(entry.first)) {
        ended.push_back(entry.first);
      }
      return entry.second.is_over();
    });
    std::erase_if(idle_, [](const auto& entry) { return entry.second.is_over(); });
    for (auto next = pods_.begin(); next != pods_.end();) {
      const auto entry = next++;
      if (!entry->second.is_idle()) continue;
      auto kept = pods_.extract(entry);
      ended.push_back(kept.key());
      kept.key().attempt = 0;
      idle_.insert(std::move(kept));
    }
    for (const ReplicaRun& run : ended) around_.listener.on_event(ReplicaEnded{run});
  }

  std::vector<ReplicaPod*> at_barrier() {
    std::vector<ReplicaPod*> waiting;
    for (auto& [run, pod] : pods_) {
      if (pod.is_at_barrier()) waiting.push_back(&pod);
    }
    return waiting;
  }

  void review_barrier() {
    // Another is to take its place, and the gang waits for that.
    if (std::ranges::any_of(pods_, [](const auto& entry) { return entry.second.has_expired(); }))
      return;
    const std::vector<ReplicaPod*> waiting = at_barrier();
    const auto ready = std::ranges::count_if(waiting, &ReplicaPod::is_ready);
    const auto past = std::ssize(pods_) - std::ssize(waiting);
    report_delay(waiting, past == 0 && ready < least_members());
    if (ready == std::ssize(waiting) || ready + past >= least_members()) {
      for (ReplicaPod* pod : waiting) {
        if (pod->is_ready() && pod->is_at_barrier()) pod->launch();
      }
    }
    if (!pods_.empty() && at_barrier().empty()) placeholders_.send_out(opening_);
    const int room = past == 0 ? room_among(waiting) : 0;
    if (std::exchange(room_, room) != room) {
      shrink_.set(kRoomPatience, [this] {
        if (room_ > 0)
          around_.listener.on_event(RoomChanged{room_, "the cluster has no room for more"});
      });
    }
    const bool was_partial =
        std::exchange(is_partial_, past == 0 && room == 0 && is_partly_placed(waiting));
    if (is_partial_ != was_partial) {
      const Duration patience =
          around_.job.options.placement_timeout * (1 << std::min(rollbacks_, 10));
      placement_.set(2 * jittered(std::min(patience, kLongestPlacement)), [this] { roll_back(); });
    }
    if (!waiting.empty() && !std::exchange(is_inquiring_, true))
      inquiry_.set(kUsualPodStart, [this] { inquire(); });
  }

  // How many replicas of the elastic role have a node, if that is enough and the rest find none.
  int room_among(const std::vector<ReplicaPod*>& waiting) const {
    const Role* elastic = job_.gang.job.elastic_role();
    int placed = 0;
    for (const ReplicaPod* pod : waiting) {
      const bool is_elastic = &job_.gang.job.roles[pod->run().role] == elastic;
      if (!pod->is_placed() && !(is_elastic && pod->finds_no_room())) return 0;
      placed += is_elastic && pod->is_placed() ? 1 : 0;
    }
    return placed > 0 && placed >= elastic->elastic.value().min && placed < elastic->replicas
               ? placed
               : 0;
  }

  int least_members() const { return around_.job.options.min_available.value_or(kUnlimited); }

  bool is_partly_placed(const std::vector<ReplicaPod*>& waiting) const {
    const auto placed = std::ranges::count_if(waiting, &ReplicaPod::is_placed);
    return around_.job.options.gang == GangScheduler::kNone && placed > 0 &&
           placed < least_members() && std::ranges::any_of(waiting, &ReplicaPod::finds_no_room);
  }

  void report_delay(const std::vector<ReplicaPod*>& waiting, bool holds_up_all) {
    const auto is_delayed = [](const ReplicaPod* pod) { return !pod->delay().text.empty(); };
    const auto first = std::ranges::find_if(waiting, is_delayed);
    Delayed news;
    if (first != waiting.end()) {
      const ReplicaRun& run = (*first)->run();
      news = {format("{}-{} {}", around_.job.gang.job.roles[run.role].name, run.index,
                     (*first)->delay().text),
              holds_up_all && (*first)->delay().is_queued};
    } else if (!waiting.empty() && delay_.is_queued &&
               !std::ranges::all_of(waiting, &ReplicaPod::is_placed)) {
      return;
    }
    // With many pods, each in turn would be announced for the same reason.
    const auto cause_in = [](const std::string& reason) {
      return reason.substr(reason.find(' ') + 1);
    };
    if (cause_in(news.reason) == cause_in(delay_.reason) && news.is_queued == delay_.is_queued)
      return;
    delay_ = news;
    around_.listener.on_event(news);
  }

  // Two jobs that each hold a part of the cluster would otherwise wait for ever.
  void roll_back() {
    if (!std::exchange(is_partial_, false)) return;
    const std::vector<ReplicaPod*> waiting = at_barrier();
    remark(format("only {} of {} found room, so they give it back and try again",
                  std::ranges::count_if(waiting, &ReplicaPod::is_placed),
                  counted(std::ssize(waiting), "pod")));
    withdraw(waiting);
  }

  // Kueue admits a group once, so a gang that loses a pod before it has started needs a new one.
  void review_groups() {
    const bool has_expired =
        std::ranges::any_of(pods_, [](const auto& entry) { return entry.second.has_expired(); });
    std::vector<ReplicaPod*> stuck;
    for (auto& [run, pod] : pods_) {
      const bool is_stranded = run.attempt != opening_.attempt && kueue_.is_stranded(pod.name());
      if (pod.has_expired() || (pod.is_at_barrier() && (has_expired || is_stranded)))
        stuck.push_back(&pod);
    }
    if (!stuck.empty()) withdraw(stuck);
  }

  void withdraw(const std::vector<ReplicaPod*>& pods) {
    ++rollbacks_;
    for (ReplicaPod* pod : pods) {
      withdrawn_.insert(pod->run());
      pod->kill();
    }
  }

  void await_second_try() {
    if (std::ranges::any_of(withdrawn_,
                            [this](const ReplicaRun& run) { return pods_.contains(run); }))
      return;
    placement_.set(jittered(around_.job.options.placement_timeout), [this] {
      for (const ReplicaRun& run : std::exchange(withdrawn_, {})) start(run);
    });
  }

  // A volume that cannot be mounted shows only in events, where past troubles stay too.
  void inquire() {
    is_inquiring_ = false;
    const auto stuck = std::ranges::find_if(
        by_name_, [](const auto& entry) { return entry.second->is_stuck_silently(); });
    if (stuck == by_name_.end()) return;
    const auto found = std::make_shared<std::string>();
    requests_.add(
        [events = around_.job.path_of("events"), name = stuck->first, found](KubeApi& api) {
          std::pair<std::string, int64_t> latest;
          api.list(events,
                   "fieldSelector=" + url_encode("type=Warning,involvedObject.name=" + name),
                   [&](const Json& event) {
                     const decltype(latest) seen{text_in(event, {"lastTimestamp"}),
                                                 number_in(event, {"count"})};
                     if (text_in(event, {"reason"}) == "FailedScheduling" || seen < latest) return;
                     latest = seen;
                     *found = "cannot start: " + text_in(event, {"message"});
                   });
        },
        [this, name = stuck->first, found](const RequestPool::Result& result) {
          if (const auto pod = by_name_.find(name); pod != by_name_.end())
            pod->second->explain(*found);
          if (result.problem.empty()) review_soon();
        });
  }

  PodAccess access_;
  Mailbox mailbox_;
  RequestPool requests_;
  RequestPool transfers_;
  PodJob job_;  // At its present size.
  PodSite site_;
  std::optional<Planner> planner_;
  PodSurroundings around_;
  PlaceholderPods placeholders_;
  KueueGroups kueue_;
  Countdown shrink_;
  OpenAttempt opening_;
  int room_ = 0;
  std::map<ReplicaRun, ReplicaPod> pods_;
  std::map<ReplicaRun, ReplicaPod> idle_;  // With attempt 0.
  std::map<std::string, ReplicaPod*> by_name_;
  std::map<std::pair<std::string, int>, Json> earlier_pods_;  // By role and index.
  std::set<ReplicaRun> deferred_;   // Until the idle pods that are of no use have gone.
  std::set<ReplicaRun> withdrawn_;  // Rolled back, and to be created again.
  Countdown review_;
  Countdown placement_;
  Countdown inquiry_;
  Delayed delay_;
  int rollbacks_ = 0;
  bool is_review_due_ = false;
  bool is_partial_ = false;
  bool is_inquiring_ = false;
  bool has_trouble_ = false;
  ObjectWatch watch_;
};

}  // namespace

std::unique_ptr<Target> make_pod_target(EventLoop& loop, TargetListener& listener,
                                        const PodJob& job, PodAccess access) {
  return std::make_unique<PodTarget>(loop, listener, job, std::move(access));
}

}  // namespace covey
