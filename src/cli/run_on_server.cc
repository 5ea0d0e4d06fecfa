#include "cli/run_on_server.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/format.h"
#include "cli/group_follower.h"
#include "cli/outcome.h"
#include "cli/submitter.h"
#include "cli/terminal.h"

namespace covey {
namespace {

// In a thread of its own, so that it gets through while output is blocked.
void cancel_on_signals(const sigset_t& signals, const std::string& id, std::atomic<int>& first) {
  for (int signal = 0; sigwait(&signals, &signal) == 0;) {
    const bool kills = first != 0 || signal == SIGQUIT;
    if (first == 0) first = signal;
    try {
      open_jobs()->begin_cancel(id, kills);
    } catch (const Error& error) {
      print_remark(format("{} could not be cancelled: {}", id, error.what()));
      _exit(kExitUnavailable);
    }
  }
}

}  // namespace

int run_on_server(const JobInput& input, bool detaches, bool json) {
  const auto jobs = open_jobs();
  const Json answer = Submitter(*jobs, input, {.is_once = true}).submit();
  if (answer.is_null()) return kExitBadInput;
  if (detaches) {
    announce_submitted(answer, json);
    return kExitSuccess;
  }
  const std::string id = answer[answer["group"].is_null() ? "id" : "group"];
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  static std::atomic<int> interruption = 0;
  std::thread([signals, id] { cancel_on_signals(signals, id, interruption); }).detach();
  print_remark(format("started {} ({}){}", shown(answer, "name"), id,
                      answer.contains("steps") ? ": " + counted(std::ssize(answer["steps"]), "step")
                                               : "; " + shown(answer, "reason")));
  const int code = follow_to_end(*jobs, id, {}, json);
  if (json) print_data(dump(jobs->status(id)) + "\n");
  return interruption != 0 ? 128 + interruption : code;
}

}  // namespace covey
