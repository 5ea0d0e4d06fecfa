#include "pool/worker.h"

#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "pool/blob_cache.h"
#include "pool/run.h"
#include "pool/transport/dial.h"
#include "system/http/tcp.h"
#include "system/os/system.h"

namespace covey::pool {
namespace {

using std::chrono::milliseconds;

constexpr uint64_t kHelloRequest = 1;
constexpr Duration kBetweenDials = milliseconds(200);
constexpr Duration kBetweenMemoryChecks = milliseconds(100);
// Without a head nobody frees a dead client's actors, so a worker does not wait for one for ever.
constexpr int kSilencesUntilGivingUp = 60;
// Past this, actors that print have to wait. Without a head they go on, and the rest is lost.
constexpr size_t kMostUnsentOutput = size_t{4} << 20U;
constexpr size_t kSizeOfNote = 512;

// Runs the actors that the head places on this machine.
//
// Actors carry on while there is no head. Their reports wait, and are sent to the next head after
// the list of what still runs.
class JoinedWorker final : public Worker {
 public:
  JoinedWorker(EventLoop& loop, PoolSettings settings, Strings gpus, WorkerEvents events)
      : loop_(loop),
        settings_(std::move(settings)),
        gpus_(std::move(gpus)),
        events_(std::move(events)),
        blobs_(kHelloRequest + 1,
               [this](uint64_t request, const std::string& id) {
                 if (is_member_) head_->send(Kind::kNote, request, {{"type", "fetch"}, {"id", id}});
               }),
        redial_(loop),
        ticker_(loop),
        memory_timer_(loop) {
    start_fork_server();
  }

  void stop() override {
    is_stopping_ = true;
    for (auto& [name, run] : runs_) run.stop();
    if (runs_.empty()) events_.on_stopped();
  }

 private:
  void start_fork_server() {
    is_fork_server_ready_ = false;
    fork_server_.emplace(loop_, settings_,
                         [this](const Json& report) { hear_fork_server(report); });
  }

  void hear_fork_server(const Json& report) {
    const Json& type = report.at("type");
    const auto run = runs_.find(report.value("run", ""));
    if (type == "unfit") throw Error(report.at("reason"));
    if (type == "ready") {
      is_fork_server_ready_ = true;
      if (!std::exchange(python_, report.at("python")).empty()) return;
      give_up_at_ = now() + settings_.patience;
      dial();
      tick();
    } else if (type == "forked" && run != runs_.end()) {
      run->second.set_pid(report.at("pid"));
    } else if (type == "exited" && run != runs_.end()) {
      end_run(run->first, report);
    } else if (type == "gone") {
      if (!is_fork_server_ready_) throw Error("Python ended before it could start actors");
      while (!runs_.empty()) {
        end_run(runs_.begin()->first, {{"reason", "the process that it was forked from died"}});
      }
      start_fork_server();
    }
  }

  void dial() {
    try {
      head_.emplace(
          loop_, dial_head(settings_.address, settings_.key, settings_.silence, dials_++),
          [this](const Message& message) { hear_head(message); },
          [this](const Broken& why) { lose_head(why); });
    } catch (const Broken& why) {
      lose_head(why);
      return;
    }
    head_->on_drained([this] { resume_output(); });
    Json runs = Json::array();
    for (const auto& [name, run] : runs_) {
      runs.push_back(
          {{"order", run.order()}, {"place", run.place()}, {"stopping", run.is_stopping()}});
    }
    head_->send(Kind::kNote, kHelloRequest,
                {{"type", "hello"},
                 {"role", "worker"},
                 {"id", id_},
                 {"host", host_name()},
                 {"pid", getpid()},
                 {"python", python_},
                 {"cpus", settings_.cpus},
                 {"gpus", gpus_},
                 {"runs", runs}});
  }

  void lose_head(const Broken& why) {
    if (std::exchange(is_member_, false)) {
      events_.log(format("lost the pool at {}: {}; trying again", settings_.address, why.reason));
      give_up_at_ = now() + kSilencesUntilGivingUp * settings_.silence;
    }
    if (now() >= give_up_at_ || (why.is_refusal && events_.on_joined)) {
      throw Error(format("cannot join the pool at {}: {}", settings_.address, why.reason),
                  kExitUnavailable);
    }
    head_.reset();
    resume_output();
    redial_.set(kBetweenDials, [this] { dial(); });
  }

  void hear_head(const Message& message) {
    if (message.id == kHelloRequest && message.kind == Kind::kFailure) {
      head_->close({std::string(message.text()), true});
    } else if (message.id == kHelloRequest) {
      take_welcome(note_in(message));
    } else if (message.kind != Kind::kNote) {
      blobs_.take_answer(message);
    } else {
      const Json note = note_in(message);
      const Json& type = note.at("type");
      const auto run = runs_.find(note.value("run", ""));
      if (type == "start") start_run(note);
      if (type == "stop" && run != runs_.end()) run->second.stop();
      if (type == "forget") blobs_.forget(note.at("id"));
      if (type == "stopping") stop();
    }
  }

  void take_welcome(const Json& welcome) {
    is_member_ = true;
    settings_.silence = welcome.at("silence");
    choose_hosts(welcome.at("host"));
    for (const auto& [note, text] : std::exchange(unsent_, {})) head_->tell(note, text);
    unsent_output_ = 0;
    blobs_.start_over();
    tick();
    if (events_.on_joined) {
      std::exchange(events_.on_joined, {})();
    } else {
      events_.log("joined the pool again");
    }
  }

  // Actors listen where the head does if it is on this machine, and otherwise on the address from
  // which it is reached.
  void choose_hosts(const std::string& heads_host) {
    advertised_host_ = settings_.advertised_host;
    const Link& link = head_->link();
    if (!link.is_local()) break_after(link.fd(), settings_.silence);
    if (settings_.is_private()) return;
    if (!advertised_host_.empty()) {
      listening_host_ = contains(advertised_host_, ":") ? "::" : "0.0.0.0";
    } else if (link.is_local()) {
      listening_host_ = heads_host;
    } else {
      listening_host_ = advertised_host_ = own_host_of(link.fd());
    }
  }

  void tick() {
    ticker_.set(settings_.silence / kTicksOfSilence, [this] { tick(); });
    if (!head_) return;
    if (is_member_) head_->tell({{"type", "ping"}});
    const bool is_silent = head_->tick() > kTicksOfSilence;
    // A head on this machine that is merely held up will find its workers as it left them.
    if (is_member_ ? is_silent && !head_->link().is_local() : is_silent || now() >= give_up_at_) {
      head_->close({"it did not answer"});
    }
  }

  void start_run(const Json& order) {
    if (is_stopping_) return;
    const std::string name = order.at("run");
    try {
      const RunSurroundings around{loop_, *fork_server_, listening_host_, advertised_host_,
                                   settings_.silence};
      const auto added = runs_.try_emplace(
          name, around, order,
          [this](const Json& note, std::string_view text) { return tell_head(note, text); },
          [this, name](const Message& request) { fetch_for(name, request); });
      head_->tell(added.first->second.place());
      if (order.at("maxMemory") > 0) check_memory();
    } catch (const Error& error) {
      head_->tell({{"type", "exited"},
                   {"run", name},
                   {"reason", format("it could not be started: {}", error.what())},
                   {"mayRestart", false}});
    }
  }

  void end_run(const std::string& name, const Json& report) {
    const auto ended = runs_.extract(name);
    const Json note = ended.mapped().finish(report);
    // A worker that leaves says so by closing, lest the actor be restarted on it.
    if (!is_stopping_) tell_head(note, "");
    if (is_stopping_ && runs_.empty()) events_.on_stopped();
  }

  bool tell_head(const Json& note, std::string_view text) {
    if (is_member_) {
      head_->tell(note, text);
      return head_->link().backlog() < kMostUnsentOutput;
    }
    if (text.empty() || unsent_output_ < kMostUnsentOutput) unsent_.emplace_back(note, text);
    unsent_output_ += text.size() + kSizeOfNote;
    return true;
  }

  void resume_output() {
    for (auto& [name, run] : runs_) run.resume_output();
  }

  void fetch_for(const std::string& name, const Message& request) {
    blobs_.fetch(note_in(request).at("id"), [this, name, id = request.id](const Message& answer) {
      const auto run = runs_.find(name);
      if (run == runs_.end()) return;
      if (answer.kind == Kind::kReply) run->second.peer().send_blob(id, answer.memory);
      if (answer.kind != Kind::kReply) run->second.peer().refuse(id, answer.text());
    });
  }

  void check_memory() {
    bool has_limits = false;
    for (auto& [name, run] : runs_) has_limits = run.check_memory() || has_limits;
    if (has_limits) memory_timer_.set(kBetweenMemoryChecks, [this] { check_memory(); });
  }

  EventLoop& loop_;
  PoolSettings settings_;
  Strings gpus_;
  WorkerEvents events_;
  std::string id_ = random_hex(6);
  std::string python_;
  std::optional<std::string> listening_host_;
  std::string advertised_host_;

  std::optional<ForkServer> fork_server_;
  bool is_fork_server_ready_ = false;
  std::map<std::string, Run> runs_;
  BlobCache blobs_;

  std::optional<Peer> head_;
  bool is_member_ = false;
  int dials_ = 0;
  Instant give_up_at_;
  std::vector<std::pair<Json, std::string>> unsent_;
  size_t unsent_output_ = 0;

  Countdown redial_;
  Countdown ticker_;
  Countdown memory_timer_;
  bool is_stopping_ = false;
};

}  // namespace

std::unique_ptr<Worker> start_worker(EventLoop& loop, const PoolSettings& settings,
                                     const Strings& gpus, WorkerEvents events) {
  return std::make_unique<JoinedWorker>(loop, settings, gpus, std::move(events));
}

}  // namespace covey::pool
