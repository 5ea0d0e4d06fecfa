#include "targets/slurm/slurm_deputy.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/format.h"
#include "base/json.h"
#include "runtime/store/workdir.h"
#include "runtime/supervisor/mirror.h"
#include "system/os/file.h"
#include "system/os/mailbox.h"
#include "system/os/system.h"
#include "targets/host/job_files.h"
#include "targets/nodes/spool.h"
#include "targets/slurm/reasons.h"
#include "targets/slurm/script.h"
#include "targets/slurm/shared_queue.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// A job that starts by then is never asked about while it waits.
constexpr Duration kFirstLook = 1500ms;
constexpr Duration kQuickestRead = 10ms;
constexpr Duration kSlowestRead = 500ms;
// Whoever insists is not kept waiting for a supervisor that does not answer.
constexpr Duration kForcedPatience = 5s;

// Submits a job, and then copies its spool into the store.
//
// The spool has the last word on how the job ended. The queue is asked why the job waits, and
// whether Slurm has ended it without its supervisor.
class SlurmDeputy {
 public:
  SlurmDeputy(Supervision supervision, SlurmNote note, std::optional<BatchJob> batch)
      : deputy_(std::move(supervision)),
        note_(std::move(note)),
        spool_{note_.spool},
        batch_(std::move(batch)),
        mailbox_(deputy_.loop()),
        read_(deputy_.loop()),
        poll_(deputy_.loop()),
        last_resort_(deputy_.loop()),
        checks_cluster_(!batch_) {}

  void run() {
    deputy_.loop().post([this] { begin(); });
    deputy_.run([this](const ControlRequest& request) { serve(request); });
    try_remove_tree(spool_.path);
    if (is_final(deputy_.state().phase) && !note_.shared.empty())
      clear_shared_directory({note_.shared});
  }

 private:
  // It tells this submission from any other.
  std::string mark() const { return "covey:" + spool_.path.substr(spool_.path.rfind('/') + 1); }

  void save() const { write_file(deputy_.dir().deputy(), dump(note_)); }

  void begin() {
    try {
      make_directories(parent_of(deputy_.dir().deputy()), 0700);
      // Format 1 has jobs whose store does not say where they run.
      if (const std::string code = JobDir{note_.shared}.code();
          !note_.shared.empty() && exists(code))
        move_workdir_root(deputy_.dir(), code);
      mirror_.emplace(deputy_, batch_.has_value());
      feed_.emplace(spool_.dir(), mirror_->restart());
      if (batch_) {
        note_.submitted = shared_now();
        save();
        batch_->prepare();
      }
    } catch (const Error& error) {
      end_as({Phase::kFailed, Cause::kStartFailed, error.what()});
      return;
    }
    if (batch_) {
      deputy_.mark_current();
      submit();
    } else {
      stop_ = spool_.stop_request();
      poll();
    }
    read_spool();
  }

  // `done` gets what `work` returned, or the error that it threw.
  void ask(std::function<std::string(const SlurmClient&)> work,
           std::function<void(const std::string&, const SlurmError*)> done) {
    mailbox_.in_background([this, client = note_.client, work = std::move(work),
                            done = std::move(done)]() -> Callback {
      std::string answer;
      std::optional<SlurmError> problem;
      try {
        answer = work(client);
      } catch (const SlurmError& error) {
        problem = error;
      }
      return [this, done, answer, problem] {
        if (!has_ended_) done(answer, problem ? &*problem : nullptr);
      };
    });
  }

  void submit() {
    poll_.set({}, [] {});  // Until sbatch has answered.
    ask(
        [batch = batch_.value(), spool = spool_, comment = mark()](const SlurmClient& client) {
          return client.run_with(batch.environment,
                                 {"sbatch", "--parsable", "--comment=" + comment,
                                  "--output=" + literal_file_pattern(spool.output())},
                                 batch.script, batch.directory);
        },
        [this](const std::string& answer, const SlurmError* error) {
          note_.submitted = shared_now();
          // A site's own sbatch may print more.
          const Strings lines = split(trim(answer), '\n');
          const std::string job =
              lines.empty() ? "" : lines.back().substr(0, lines.back().find(';'));
          if (error != nullptr && !error->may_pass()) {
            end_as({Phase::kFailed, Cause::kStartFailed, error->what()});
            return;
          }
          // Without an answer Slurm may have it all the same, so the queue is asked first.
          if (error != nullptr) note_trouble(error->what());
          if (parse_integer(job)) adopt_job(job);
          poll_.set(std::min(note_.poll_interval, kFirstLook), [this] { poll(); });
        });
  }

  void adopt_job(const std::string& job) {
    if (std::exchange(note_.job, job) == job) return;
    batch_.reset();
    deputy_.remark("submitted as Slurm job " + job);
    if (!deputy_.state().delay.empty() && is_parked(deputy_.state().phase))
      deputy_.apply(Delayed{});
    try_to_save();
    enforce_stop(false);
    if (!note_.cluster.empty() || checks_cluster_) return;
    ask(&SlurmClient::cluster_name, [this](const std::string& name, const SlurmError*) {
      note_.cluster = name;
      try_to_save();
    });
  }

  void try_to_save() {
    try {
      save();
    } catch (const Error& error) {
      deputy_.remark(error.what());
    }
  }

  void note_trouble(const std::string& problem) {
    if (std::exchange(has_trouble_, !problem.empty()) || problem.empty()) return;
    const std::string text = format("Slurm cannot be asked ({}); Covey keeps trying", problem);
    if (is_parked(deputy_.state().phase)) {
      deputy_.apply(Delayed{text});
    } else {
      deputy_.remark(text + ", and the job carries on");
    }
  }

  void read_spool() {
    if (has_ended_) return;
    const bool had_news = feed_->send_news([this](const Json& header, std::string_view payload) {
      // The queue may know of an end that the spool does not.
      if (header["type"] != "current") mirror_->take(header, payload);
    });
    if (mirror_->ending()) {
      end_with(*mirror_->ending());
      return;
    }
    if (had_news) last_news_ = now();
    read_.set(std::clamp((now() - last_news_) / 20, kQuickestRead, kSlowestRead),
              [this] { read_spool(); });
  }

  // A store on a shared home may be opened from the login node of another cluster.
  void check_cluster() {
    ask(&SlurmClient::cluster_name, [this](const std::string& name, const SlurmError* error) {
      if (error == nullptr && name == note_.cluster) {
        checks_cluster_ = false;
        poll();
        return;
      }
      note_trouble(error != nullptr
                       ? error->what()
                       : format("the job is on cluster {}, and this is {}", note_.cluster, name));
      deputy_.mark_current();
      poll_.set(error != nullptr ? note_.poll_interval : 10min, [this] { poll(); });
    });
  }

  void poll() {
    if (note_.cluster.empty()) checks_cluster_ = false;
    if (checks_cluster_) {
      check_cluster();
      return;
    }
    mailbox_.in_background([this, note = note_]() -> Callback {
      return [this, view = look_at_queue(note.client, note.poll_interval)] {
        if (has_ended_) return;
        poll_.set(std::clamp<Duration>(view.asked + note_.poll_interval - shared_now(),
                                       kQuickestRead, note_.poll_interval),
                  [this] { poll(); });
        note_trouble(view.problem);
        if (view.problem.empty() && view.asked > note_.submitted) judge(view);
        if (!has_ended_) deputy_.mark_current();
      };
    });
  }

  void judge(const QueueView& view) {
    if (const std::string claimant = spool_.claimant(); !claimant.empty()) adopt_job(claimant);
    for (const QueueEntry& entry : view.jobs) {
      if (note_.job.empty() && entry.comment == mark()) adopt_job(entry.id);
    }
    if (note_.job.empty()) {
      judge_unsubmitted();
      return;
    }
    const auto entry = std::ranges::find(view.jobs, note_.job, &QueueEntry::id);
    const std::optional<GangEnded> verdict =
        entry != view.jobs.end()
            ? verdict_of_slurm(*entry)
            : GangEnded{Phase::kFailed, Cause::kUnknown,
                        format("Slurm job {} has ended, and Slurm no longer knows how", note_.job)};
    // Listing it makes NFS look for new files.
    if (verdict) list_directory(spool_.path);
    read_spool();
    if (has_ended_) return;
    if (verdict) {
      conclude(*verdict);
      return;
    }
    const State& state = deputy_.state();
    if (state.gang_started > view.asked) return;
    std::string reason = explain_wait(*entry);
    enforce_stop(!reason.empty());
    if (entry->state == "RUNNING" && state.phase == Phase::kQueued && !state.pause)
      reason = format("Slurm job {} has its nodes, and its set-up lines are running", note_.job);
    // Any other delay of a job that has begun is its supervisor's to clear.
    const bool is_own = std::exchange(own_delay_, reason) == state.delay;
    if (reason != state.delay && (!reason.empty() || is_parked(state.phase) || is_own))
      deputy_.apply(Delayed{reason});
  }

  void judge_unsubmitted() {
    if (stop_) {
      end_with(deputy_.state_after(stop_from_afar(*stop_)));
    } else if (batch_) {
      submit();
    } else {
      end_as(
          {Phase::kFailed, Cause::kStartFailed, "Covey was killed before Slurm had taken the job"});
    }
  }

  // Slurm is done with the job, and its supervisor has not said how it ended.
  void conclude(GangEnded verdict) {
    const Json secrets = Json::parse(try_read_file(spool_.secrets()).value_or(""), nullptr, false);
    const std::string printed =
        spool_.take_output(secrets.is_object() ? secrets.value("values", Strings()) : Strings());
    if (!printed.empty()) deputy_.remark(printed);
    if (stop_) {
      end_with(deputy_.state_after(stop_from_afar(*stop_)));
      return;
    }
    if (verdict.cause == Cause::kUnknown && spool_.claimant().empty()) {
      verdict = {Phase::kFailed, Cause::kStartFailed,
                 format("Slurm job {} ended before Covey ran in it; if it was not cancelled, its "
                        "nodes may not see {} or this covey program (set `sharedDir` or "
                        "`executable` in the target)",
                        note_.job, parent_of(spool_.path))};
    }
    end_as(verdict);
  }

  void serve(const ControlRequest& request) {
    if (has_ended_) return;
    spool_.add_request(request);
    last_news_ = now();
    if (!is_stop(request)) return;
    if (!stop_ || !std::holds_alternative<CancelRequested>(*stop_)) stop_ = request;
    read_spool();
    if (has_ended_) return;
    enforce_stop(false);
    const auto* cancel = std::get_if<CancelRequested>(&request);
    if (cancel == nullptr || cancel->grace != Duration::zero()) return;
    last_resort_.set(kForcedPatience, [this] {
      enforce_stop(true);
      // Should Slurm have it after all, it finds no spool and starts nothing.
      if (note_.job.empty()) judge_unsubmitted();
    });
  }

  // A supervisor that runs stops the job itself, with the full grace period.
  void enforce_stop(bool has_no_supervisor) {
    if (!stop_ || note_.job.empty() || checks_cluster_ || is_cancelling_) return;
    if (!has_no_supervisor && deputy_.state().phase != Phase::kQueued) return;
    is_cancelling_ = true;
    ask([job = note_.job](const SlurmClient& client) { return client.run({"scancel", job}); },
        [this](const std::string&, const SlurmError* error) {
          is_cancelling_ = false;
          read_spool();
          if (has_ended_) return;
          if (error != nullptr) {
            note_trouble(error->what());
          } else {
            end_with(deputy_.state_after(stop_from_afar(stop_.value())));
          }
        });
  }

  void end_as(const GangEnded& end) { end_with(deputy_.state_after(end)); }

  void end_with(State state) {
    if (std::exchange(has_ended_, true)) return;
    unlink(spool_.secrets().c_str());
    deputy_.adopt(std::move(state));
    for (const WindUpFailed& trouble : keep_results(deputy_.dir(), "", deputy_.state()))
      deputy_.apply(trouble);
    deputy_.leave();
  }

  Deputy deputy_;
  SlurmNote note_;
  Spool spool_;
  std::optional<BatchJob> batch_;  // Until Slurm has it.
  Mailbox mailbox_;
  std::optional<Mirror> mirror_;
  std::optional<Feed> feed_;
  std::optional<ControlRequest> stop_;
  std::string own_delay_ = deputy_.state().delay;
  Countdown read_;
  Countdown poll_;
  Countdown last_resort_;
  Instant last_news_ = now();
  bool checks_cluster_;
  bool has_trouble_ = false;
  bool is_cancelling_ = false;
  bool has_ended_ = false;
};

}  // namespace

COVEY_JSON_MEMBERS(SlurmNote, spool, shared, client, poll_interval, job, submitted, cluster)

void clear_shared_directory(const JobDir& shared) {
  std::error_code ignored;
  for (const std::string& name : list_directory(shared.path)) {
    const std::string path = shared.path + "/" + name;
    const bool is_own =
        name == "files" || name == "logs" || std::filesystem::is_symlink(path, ignored);
    if (is_own) try_remove_tree(path);
  }
  rmdir(shared.path.c_str());
}

void act_as_slurm_deputy(Supervision supervision, SlurmNote note, std::optional<BatchJob> batch) {
  SlurmDeputy(std::move(supervision), std::move(note), std::move(batch)).run();
}

}  // namespace covey
