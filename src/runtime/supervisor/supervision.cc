#include "runtime/supervisor/supervision.h"

#include <unistd.h>
#include <csignal>
#include "base/error.h"
#include "runtime/store/revival.h"
#include "runtime/supervisor/clients.h"
#include "runtime/supervisor/forked_task.h"
#include "runtime/supervisor/log_keeper.h"
#include "runtime/supervisor/supervisor.h"
#include "system/os/system.h"

namespace covey {
namespace {

// With its `covey run` gone nobody is waiting for a job, and nobody could hurry it along.
constexpr Duration kOrphanGrace = std::chrono::seconds(1);

// Gives a Supervisor its files, clients and signals.
//
// The event that ends the job is held back until the job has been wound up and its files are on the
// disk. Only then are clients told.
class SupervisorProcess final : JobRecorder {
 public:
  explicit SupervisorProcess(Supervision supervision)
      : terms_(std::move(supervision)),
        supervisor_(loop_, terms_.lifecycle, *this),
        clients_(loop_, std::move(terms_.listener),
                 [this](const ControlRequest& request) { serve(request); }),
        logs_(loop_, terms_.dir, terms_.lifecycle.charter().metrics, clients_),
        signals_(loop_, {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2},
                 [this](int signal, int) { supervisor_.take_signal(signal); }) {
    terms_.journal.open_directories(terms_.dir);
    if (supervisor_.generation() > 0) {
      for (const auto& [name, size] : stream_sizes(terms_.dir))
        terms_.stored_elsewhere[name] += size;
    }
    if (terms_.lifeline) {
      clients_.add(std::move(terms_.lifeline), [this] {
        supervisor_.on_event(CancelRequested{"its `covey run` was killed", kOrphanGrace});
      });
    }
  }

  void run() {
    if (terms_.prepare) {
      preparation_.emplace(loop_, terms_.prepare, terms_.needed_to_prepare,
                           [this](const std::string& problem) { begin(problem); });
    } else {
      begin("");
    }
    if (!supervisor_.is_over()) loop_.run();
    preparation_.reset();
    supervisor_.drop_target();
    Lifecycle ending = supervisor_.lifecycle();
    for (const WindUpFailed& trouble :
         terms_.wind_up ? terms_.wind_up(ending.state()) : Troubles()) {
      ending.apply(trouble, now());
      terms_.journal.append_at_finish(trouble, now());
    }
    unlink(terms_.dir.control().c_str());
    logs_.before_outcome();
    if (!terms_.journal.finish(ending.state())) ending.apply(kOutcomeNotSaved, now());
    forget_order(terms_.dir);
    logs_.after_outcome();
    clients_.tell_ended(ending.state());
  }

 private:
  void begin(std::string problem) {
    if (supervisor_.is_over()) return;
    std::unique_ptr<Target> target;
    try {
      if (problem.empty()) target = terms_.make_target(loop_, supervisor_);
    } catch (const Error& error) {
      problem = error.what();
    }
    if (target) {
      supervisor_.begin(std::move(target));
    } else {
      supervisor_.refuse(problem);
    }
  }

  void serve(const ControlRequest& request) {
    // A job that has not begun stops at once, and whoever reads that expects no process to remain.
    if (is_stop(request)) preparation_.reset();
    supervisor_.serve(request);
  }

  void record(const Event& event, Instant at, bool ends_job) override {
    if (ends_job) {
      terms_.journal.append_at_finish(event, at);
      return;
    }
    terms_.journal.append(event, at);
    if (terms_.on_change) terms_.on_change(supervisor_.lifecycle().state());
  }

  void store(const Output& source, std::string_view bytes) override {
    logs_.store(source, bytes, now());
  }

  uint64_t stored_earlier(const Output& source) override {
    const auto found = terms_.stored_elsewhere.find(log_file_of(source));
    return found != terms_.stored_elsewhere.end() ? found->second : 0;
  }

  void on_progress() override { clients_.tell_phase(supervisor_.lifecycle()); }
  void on_over() override { loop_.stop(); }

  Supervision terms_;
  EventLoop loop_;
  Supervisor supervisor_;
  Clients clients_;
  LogKeeper logs_;
  SignalWatch signals_;
  std::optional<ForkedTask> preparation_;
};

}  // namespace

void Supervision::take_over(const std::function<void(const JobDir&)>& repair) {
  JournalReading reading = read_journal(dir, lifecycle.charter());

  lifecycle = Lifecycle(lifecycle.charter(), std::move(reading.state));
  journal.begin_line();
  journal.append(SupervisorReplaced{}, now());
  lifecycle.apply(SupervisorReplaced{}, now());
  repair(dir);
}

void supervise(Supervision supervision) { SupervisorProcess(std::move(supervision)).run(); }

ExitStatus keep_supervised(const std::function<ExitStatus(bool is_replacement)>& run) {
  // The lifecycle ends a job sooner, unless its supervisors die before they reach the journal.
  constexpr int kMostQuickDeaths = 50;
  ExitStatus status = run(false);
  for (int deaths = 0;
       (status.signal != 0 || status.code == kExitFault) && deaths < kMostQuickDeaths;) {
    const Instant began = now();
    status = run(true);
    deaths = now() - began < std::chrono::seconds(10) ? deaths + 1 : 0;
  }
  return status;
}

}  // namespace covey
