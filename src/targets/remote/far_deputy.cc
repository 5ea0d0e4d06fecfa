#include "targets/remote/far_deputy.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <condition_variable>
#include <future>

#include "base/backoff.h"
#include "base/format.h"
#include "runtime/store/revival.h"
#include "runtime/supervisor/mirror.h"
#include "system/os/file.h"
#include "system/os/mailbox.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/host/job_files.h"
#include "targets/nodes/node_access.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// Whoever insists is not kept waiting for a host that does not answer.
constexpr Duration kForcedFarPatience = 5s;

std::string stop_file(const JobDir& dir) { return dir.deputy() + ".stop"; }
std::string handover_file(const JobDir& dir) { return dir.deputy() + ".started"; }

// The event loop has the job's state and its clients. All that waits for a host is on other
// threads, which may be anywhere when the job ends.
class FarDeputy {
 public:
  FarDeputy(Supervision supervision, FarNote note, FarHooks hooks)
      : deputy_(std::move(supervision)),
        dir_(deputy_.dir()),
        note_(std::move(note)),
        hooks_(std::move(hooks)),
        attendant_(id_of(dir_)),
        mailbox_(deputy_.loop()),
        post_(mailbox_.sender()),
        last_resort_(deputy_.loop()),
        may_be_running_(note_.start > 0) {}

  void run() {
    const Json stop = Json::parse(try_read_file(stop_file(dir_)).value_or(""), nullptr, false);
    if (stop.is_object()) stop_ = decode_request(stop);
    start_thread([this] {
      try {
        pursue();
      } catch (const std::exception& error) {
        const GangEnded end{Phase::kFailed, Cause::kStartFailed, error.what()};
        in_loop([&] { end_with(deputy_.state_after(end), {}); });
      }
    });
    deputy_.run([this](const ControlRequest& request) { serve(request); });
  }

 private:
  // Waits for it, and for ever once the job has ended.
  template <typename Work>
  std::invoke_result_t<Work> in_loop(Work work) {
    const auto task = std::make_shared<std::packaged_task<std::invoke_result_t<Work>()>>(work);
    post_([this, task] {
      if (!has_ended_) (*task)();
    });
    return task->get_future().get();
  }

  void save() {
    in_loop([this] { write_file(dir_.deputy(), dump(note_)); });
  }

  void pursue() {
    make_directories(parent_of(dir_.deputy()), 0700);
    std::optional<FarLaunch> launch;
    if (hooks_.launch) {
      save();
      in_loop([this] { deputy_.mark_current(); });
      launch = persist(hooks_.launch, Instant::max());
    } else if (note_.start == 0) {
      throw Error("Covey was killed before the job had reached its hosts");
    }
    unlink(collector_of(dir_).c_str());
    start_thread([this, listener = std::make_shared<Fd>(try_listen(collector_of(dir_)))] {
      collect_while_running(*listener);
    });
    start_thread([this] { watch_while_running(); });
    while (see_through(std::exchange(launch, std::nullopt))) {
      try {
        launch = persist(hooks_.relaunch, now() + 5 * note_.ssh.lost_after);
      } catch (const Error& error) {
        const auto stop = in_loop([this] { return stop_; });
        salvage(stop ? stop_from_afar(*stop)
                     : GangEnded{Phase::kFailed, Cause::kNodeLost, error.what()});
      }
    }
  }

  FarLaunch persist(const std::function<FarLaunch(FarNote&)>& launch, Instant give_up) {
    for (Backoff pause(500ms, note_.ssh.beat());;) {
      try {
        return launch(note_);
      } catch (const PassingError& error) {
        if (now() > give_up || in_loop([this] { return stop_.has_value(); })) throw;
        in_loop([&] { hold_up(error.what()); });
      }
      // Jobs that want the same GPUs must not keep asking at the same moment.
      const Duration longest = pause.next();
      rest(longest / 2 + longest * static_cast<int>(random_number() % 50) / 100);
    }
  }

  // Until a request comes.
  void rest(Duration pause) {
    std::unique_lock lock(mutex_);
    requested_.wait_for(lock, pause);
  }

  // Follows one start of the job to its end. True if there is to be another.
  bool see_through(std::optional<FarLaunch> launch) {
    if (launch) begin(std::move(*launch));
    in_loop([&] {
      if (!mirror_) mirror_.emplace(deputy_, false);
    });
    std::optional<Instant> abandoned;
    Instant next_vote;
    for (Backoff pause(250ms, note_.ssh.beat());;) {
      std::shared_ptr<FarLink> link = present_link();
      bool is_denied = false;
      try {
        if (!link) link = FarLink::reopen(note_.head, dir_, note_, attendant_);
        if (!link) return lose_head("the job's directory there has gone");
        watch(*link);
        set_link(link);
        pause.reset();
        abandoned.reset();
        return conclude(link, follow(*link));
      } catch (const Error& error) {
        is_denied = dynamic_cast<const SignInDenied*>(&error) != nullptr;
        const std::string problem = link ? link->explain(error) : error.what();
        if (link) link->close();
        set_link(nullptr);
        in_loop([&] { note_trouble(problem, is_denied); });
      }
      // Its supervisor, if it lives, needs a while to find that it is outvoted.
      if (abandoned && now() > *abandoned + note_.ssh.lost_after / 2)
        return lose_head("it cannot be reached, and the other hosts have lost it too");
      if (!abandoned && !link && !is_denied && hooks_.is_abandoned && now() > next_vote) {
        if (hooks_.is_abandoned(note_)) abandoned = now();
        next_vote = now() + note_.ssh.lost_after / 4;
      }
      // A server may ban whoever fails often.
      for (int waited = 0; is_denied && waited < 120 && !attendant_.can_ask(); ++waited) rest(1s);
      rest(pause.next());
    }
  }

  void begin(FarLaunch launch) {
    ++note_.start;
    const Json job = in_loop([&] {
      for (const std::string& remark : launch.remarks) deputy_.remark(remark);
      if (!deputy_.state().delay.empty()) deputy_.apply(Delayed{});
      mirror_.emplace(deputy_, true);
      write_file(dir_.deputy(), dump(note_));
      may_be_running_ = true;
      return Json{{"type", "start"}, {"charter", deputy_.charter()}, {"state", deputy_.state()}};
    });
    try {
      const auto link = std::make_shared<FarLink>(std::move(launch.head), dir_, note_, note_.path);
      try {
        if (!note_.has_files) link->send_files();
        if (!std::exchange(note_.has_files, true)) save();
        Json request = job;
        request["order"] = std::move(launch.order);
        link->ask(std::move(request));
      } catch (const ConnectionError&) {
        throw;
      } catch (const Error&) {
        if (note_.start == 1) link->ask({{"type", "clear"}});
        throw;
      }
      write_file(handover_file(dir_), "");
      set_link(link);
    } catch (const ConnectionError&) {  // NOLINT(bugprone-empty-catch): the host will say more.
    }
  }

  std::shared_ptr<FarLink> present_link() {
    const std::scoped_lock lock(mutex_);
    return link_;
  }

  void set_link(std::shared_ptr<FarLink> link) {
    const std::scoped_lock lock(mutex_);
    link_ = std::move(link);
    feed_.reset();
  }

  // A loss is known only once a later deputy would know it too.
  void watch(FarLink& link) {
    const std::scoped_lock lock(watching_);
    const Strings lost = link.ask({{"type", "watch"}, {"known", note_.lost}}).at("lost");
    if (lost.size() <= note_.lost.size() || present_link().get() != &link) return;
    note_.lost = lost;
    save();
    link.ask({{"type", "watch"}, {"known", note_.lost}});
  }

  void watch_while_running() {
    for (const Duration beat = note_.ssh.beat();;) {
      std::this_thread::sleep_for(beat);
      const std::shared_ptr<FarLink> link = present_link();
      try {
        if (link) watch(*link);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the feed meets that too.
      }
    }
  }

  void collect_while_running(const Fd& listener) {
    for (Duration pause{}, took{};;) {
      pause = next_collection_pause(pause, took);
      pollfd wanted{listener.get(), POLLIN, 0};
      const Fd asker = poll(&wanted, 1, static_cast<int>(pause / 1ms)) > 0
                           ? accept_own_user(listener.get())
                           : Fd();
      const Instant began = now();
      std::string problem;
      try {
        if (const std::shared_ptr<FarLink> link = present_link()) {
          problem = join(link->collect(Writers::kRunning), "; ");
        } else if (asker) {
          problem = in_loop([this] { return has_trouble_ ? deputy_.state().delay : ""; });
        }
      } catch (const Error& error) {
        problem = error.what();
      }
      if (asker) write_all(asker.get(), problem);
      took = now() - began;
    }
  }

  // Returns the far end's last word.
  State follow(FarLink& link) {
    const auto feed = std::make_shared<Fd>(link.open_feed(in_loop([this] {
      if (std::exchange(has_trouble_, false)) note_recovery();
      return mirror_->restart();
    })));
    {
      const std::scoped_lock lock(mutex_);
      feed_ = feed;
      if (stop_) unsent_.push_back(*stop_);
      send_requests();
    }
    std::vector<std::pair<Json, std::string>> frames;
    for (std::string payload;;) {
      const Json header = read_frame(feed->get(), &payload);
      if (header.at("type") == "over") return Json::parse(payload).get<State>();
      frames.emplace_back(header, std::move(payload));
      if (header.at("type") != "place" && header.at("type") != "current") continue;
      in_loop([&] {
        for (const auto& [one, bytes] : frames) mirror_->take(one, bytes);
      });
      frames.clear();
    }
  }

  bool conclude(const std::shared_ptr<FarLink>& link, const State& ending) {
    Troubles troubles;
    try {
      for (const std::string& remark : link->collect(Writers::kGone)) troubles.push_back({remark});
    } catch (const ConnectionError&) {
      throw;
    } catch (const Error& error) {
      troubles.push_back({format("its files could not be brought here: {}", error.what()), true});
    }
    if (!is_final(ending.phase) && !is_parked(ending.phase))
      return lose_head(
          "its supervisor has gone; the machine may have restarted, or the job's directory been "
          "removed");
    if (ending.phase == Phase::kQueued && ending.pause && ending.pause->cause == Cause::kNodeLost &&
        hooks_.relaunch) {
      drop_link();
      in_loop([&] { deputy_.adopt(ending); });
      return may_relaunch();
    }
    const Strings unsaved = link->ask({{"type", "watch"}, {"known", Strings()}}).at("unsaved");
    set_link(nullptr);
    const std::scoped_lock lock(watching_);
    note_.unsaved = unsaved;
    try {
      if (troubles.empty()) {
        troubles = fetch_unsaved(dir_, note_, link, attendant_);
        if (std::ranges::count(note_.unsaved, note_.head) == 0) {
          link->ask({{"type", "clear"}});
          note_.head.clear();
        }
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is noted as a leftover.
    }
    link->close();
    in_loop([&] {
      if (!troubles.empty()) troubles.push_back({where_files_wait()});
      if (!note_.head.empty() || !note_.unsaved.empty()) note_far_leftovers(dir_, note_);
      end_with(ending, troubles);
    });
    return false;
  }

  void drop_link() {
    if (const std::shared_ptr<FarLink> link = present_link()) link->close();
    set_link(nullptr);
    const std::scoped_lock lock(watching_);
  }

  bool lose_head(const std::string& detail) {
    drop_link();
    const std::string reason = format("the job has lost {}: {}", note_.head, detail);
    const bool is_over = in_loop([&] {
      blame_head(detail);
      const bool never_starts = is_parked(deputy_.state().phase) && note_.start > 3;
      if (!hooks_.relaunch || deputy_.state().verdict || never_starts) return true;
      deputy_.apply(GangLost{{reason, true, Cause::kNodeLost}});
      return false;
    });
    if (is_over) salvage(GangEnded{Phase::kFailed, Cause::kNodeLost, reason});
    return !is_over && may_relaunch();
  }

  bool may_relaunch() {
    const std::optional<ControlRequest> stop = in_loop([this] {
      has_trouble_ = false;
      deputy_.mark_current();
      return stop_;
    });
    if (stop) salvage(stop_from_afar(*stop));
    return !stop;
  }

  void fetch_copy() {
    for (const std::string& host : hooks_.relaunch ? note_.unsaved : Strings()) {
      try {
        const auto link =
            host != note_.head ? FarLink::reopen(host, dir_, note_, attendant_) : nullptr;
        if (link && link->collect_copy()) return;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it keeps what it has.
      }
    }
  }

  // Ends a job that has no supervisor, with the files of the hosts that still answer.
  void salvage(const Event& end) {
    std::shared_ptr<FarLink> head;
    bool is_whole = false;
    try {
      head = FarLink::reopen(note_.head, dir_, note_, attendant_);
      is_whole = !head || head->collect(Writers::kGone).empty();
    } catch (const Error&) {
      head.reset();
    }
    if (note_.has_collection) note_.unsaved = note_.hosts;
    // What those wrote before they were lost would replace newer files.
    std::erase_if(note_.unsaved, [this](const std::string& host) {
      return std::ranges::count(note_.lost, host) > 0;
    });
    if (!head) fetch_copy();
    fetch_unsaved(dir_, note_, head, attendant_);
    try {
      if (is_whole && head && std::ranges::count(note_.unsaved, note_.head) > 0) is_whole = false;
      if (is_whole && head) head->ask({{"type", "clear"}});
      if (is_whole) std::erase(note_.unsaved, std::exchange(note_.head, {}));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is noted as a leftover.
    }
    in_loop([&] { end_with_leftovers(end); });
  }

  // The rest is for the loop.

  // So that the job's rules and retries have their say.
  void blame_head(const std::string& detail) {
    const State& state = deputy_.state();
    std::optional<ReplicaRun> run;
    for (size_t role = 0; role < state.roles.size(); ++role) {
      for (int index = 0; const ReplicaState& replica : state.roles[role].replicas) {
        const bool is_open = is_live(replica.stage) && replica.outcome == Outcome::kOpen;
        if (is_open && (!run || replica.host == note_.head)) run = {role, index, replica.attempt};
        ++index;
      }
    }
    if (!run || state.pause || state.verdict) return;
    const ProcessId who{run->attempt, deputy_.charter().roles[run->role].name, run->index};
    deputy_.apply(ReplicaFailed{*run,
                                {.cause = Cause::kNodeLost,
                                 .who = who,
                                 .host = note_.head,
                                 .at = now(),
                                 .detail = detail}});
  }

  void hold_up(const std::string& problem) {
    const std::string text = replace_all(problem, "\n", "; ") + "; Covey keeps trying";
    if (text != deputy_.state().delay) deputy_.apply(Delayed{text});
  }

  void note_trouble(const std::string& problem, bool is_denied) {
    if (!has_trouble_ || (is_denied && !std::exchange(was_denied_, true))) {
      deputy_.apply(
          Delayed{format("the job cannot be followed ({}); {}", problem,
                         is_denied ? format("`covey attach {}` lets you sign in again", id_of(dir_))
                                   : "Covey keeps trying")});
    }
    has_trouble_ = true;
    deputy_.mark_current();
  }

  void note_recovery() {
    was_denied_ = false;
    deputy_.apply(Delayed{});
    deputy_.remark(note_.head + " answers again");
  }

  void serve(const ControlRequest& request) {
    if (has_ended_) return;
    {
      const std::scoped_lock lock(mutex_);
      if (is_stop(request) && (!stop_ || std::holds_alternative<CancelRequested>(request)))
        stop_ = request;
      if (feed_ || !is_stop(request)) unsent_.push_back(request);
      send_requests();
    }
    requested_.notify_all();
    if (!stop_) return;
    try {
      write_file(stop_file(dir_), dump(encode_request(*stop_)));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): only a later deputy would miss it.
    }
    const auto* cancel = std::get_if<CancelRequested>(&request);
    if (!may_be_running_) {
      end_with(deputy_.state_after(stop_from_afar(*stop_)), {});
    } else if (cancel != nullptr && cancel->grace == Duration::zero()) {
      give_up_soon();
    }
  }

  // With the mutex.
  void send_requests() {
    if (!feed_) return;
    std::string wire;
    for (const ControlRequest& request : std::exchange(unsent_, {}))
      append_frame(wire, encode_request(request));
    write_all(feed_->get(), wire);
  }

  void give_up_soon() {
    last_resort_.set(kForcedFarPatience, [this] {
      if (has_trouble_) {
        end_with_leftovers(stop_from_afar(stop_.value()));
      } else {
        give_up_soon();
      }
    });
  }

  std::string where_files_wait() const {
    Strings hosts = note_.unsaved;
    if (!note_.head.empty() && std::ranges::count(hosts, note_.head) == 0)
      hosts.push_back(note_.head);
    return format(
        "what is left of it is in {} on {}, until `covey cp` or `covey cancel` gets there",
        note_.path, some_of(hosts));
  }

  void end_with_leftovers(const Event& end) {
    const bool has_any = !note_.head.empty() || !note_.unsaved.empty();
    if (has_any) note_far_leftovers(dir_, note_);
    end_with(deputy_.state_after(end), has_any ? Troubles{{where_files_wait(), true}} : Troubles());
  }

  void end_with(State state, const Troubles& troubles) {
    if (std::exchange(has_ended_, true)) return;
    deputy_.adopt(std::move(state));
    for (const Troubles& some : {troubles, keep_results(dir_, note_.output, deputy_.state())}) {
      for (const WindUpFailed& trouble : some) deputy_.apply(trouble);
    }
    for (const std::string& file : {stop_file(dir_), handover_file(dir_), collector_of(dir_)})
      unlink(file.c_str());
    forget_order(dir_);
    deputy_.leave();
  }

  Deputy deputy_;
  JobDir dir_;
  FarNote note_;
  FarHooks hooks_;
  Attendant attendant_;
  Mailbox mailbox_;
  Mailbox::Sender post_;
  std::optional<Mirror> mirror_;
  Countdown last_resort_;
  bool may_be_running_;
  bool has_trouble_ = false;
  bool was_denied_ = false;
  bool has_ended_ = false;

  std::mutex watching_;
  std::mutex mutex_;  // For the rest. Only the loop changes `stop_`.
  std::condition_variable requested_;
  std::shared_ptr<FarLink> link_;
  std::shared_ptr<Fd> feed_;
  std::optional<ControlRequest> stop_;
  std::vector<ControlRequest> unsent_;
};

}  // namespace

void act_as_far_deputy(Supervision supervision, FarNote note, FarHooks hooks) {
  FarDeputy deputy(std::move(supervision), std::move(note), std::move(hooks));
  deputy.run();
  _exit(kExitSuccess);
}

bool is_handed_over(const JobDir& dir) { return exists(handover_file(dir)); }

}  // namespace covey
