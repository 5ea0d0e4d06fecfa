#include "cli/group_follower.h"

#include <unistd.h>

#include <future>
#include <list>
#include <mutex>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "cli/group_view.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Each has a connection to the server.
constexpr size_t kMostFollowed = 16;
constexpr Duration kBetweenLooksAtGroup = std::chrono::milliseconds(100);

// A thread follows each job that runs, and those that are past the limit wait for their turn.
class GroupFollower {
 public:
  GroupFollower(Jobs& jobs, std::string id, LogShowing showing)
      : jobs_(jobs), id_(std::move(id)), showing_(std::move(showing)) {
    // Lines that are still being drawn would cut into each other.
    for (Outlet* outlet : {&showing_.options.for_stdout, &showing_.options.for_stderr})
      outlet->terminal = false;
  }

  void show() {
    for (Instant until = now();;) {
      const Json group = jobs_.await_end(id_, until);
      const Instant began = now();
      const bool is_last = !showing_.follow || is_final(phase_of(group));
      look(group, is_last);
      if (is_last) return;
      // Listing a large group takes a while.
      until = now() + std::max(kBetweenLooksAtGroup, 4 * (now() - began));
    }
  }

 private:
  void look(const Json& group, bool is_last) {
    collect(is_last);
    if (!group.contains("steps")) {
      for (const Json& job : trials_of(id_)) take(job, shown(job, "id"), is_last);
      return;
    }
    for (const Json& step : group["steps"]) {
      const std::string id = step["id"];
      if (step["reused"] == true || step["state"].is_null() || taken_.contains(id)) continue;
      if (!is_group_id(id)) take(step, shown(step, "name"), is_last);
      for (const Json& job : is_group_id(id) ? trials_of(id) : std::vector<Json>())
        take(job, shown(step, "name") + " " + shown(job, "id"), is_last);
    }
  }

  std::vector<Json> trials_of(const std::string& id) {
    std::vector<Json> trials;
    jobs_.list({.group = id}, kUnlimited, [&](const Json& job) {
      trials.push_back(job);
      return true;
    });
    std::ranges::reverse(trials);
    return trials;
  }

  void take(const Json& job, const std::string& label, bool is_last) {
    const std::string id = job["id"];
    if (taken_.contains(id) || (is_parked(phase_of(job)) && !is_last)) return;
    const bool runs_on = showing_.follow && !is_final(phase_of(job));
    if (runs_on && followers_.size() == kMostFollowed) return;
    taken_.insert(id);
    if (!runs_on) {
      collect(false);
      show_job(jobs_, id, label, false);
      return;
    }
    followers_.push_back(std::async(
        std::launch::async, [this, id, label] { show_job(*open_jobs(), id, label, true); }));
  }

  // A step's last lines come before the first of the next.
  void collect(bool waits) {
    std::erase_if(followers_, [&](std::future<void>& follower) {
      if (!waits && follower.wait_for(Duration::zero()) != std::future_status::ready) return false;
      follower.get();
      return true;
    });
  }

  void show_job(Jobs& jobs, const std::string& id, const std::string& label, bool follows) {
    LogShowing own = showing_;
    own.follow = follows;
    const bool is_prefixed = own.options.style == LogStyle::kPrefixed;
    const bool is_json = own.options.style == LogStyle::kJson;
    own.writer = [&](int fd, std::string_view text) {
      std::string labelled;
      for (size_t end = 0; (is_prefixed || is_json) && !text.empty(); text.remove_prefix(end)) {
        end = std::min(text.find('\n'), text.size() - 1) + 1;
        labelled += is_json ? format("{{\"job\":{},{}", dump(id), text.substr(1, end - 1))
                            : format("{} {}", label, text.substr(0, end));
      }
      const std::scoped_lock lock(writing_);
      showing_.writer(fd, labelled.append(text));
    };
    jobs.show_logs(id, own);
    if (!showing_.follow || !is_prefixed) return;
    const std::string end = closing_message(jobs.status(id), own.options.for_remarks.colour);
    const std::scoped_lock lock(writing_);
    print_remark(end);
  }

  Jobs& jobs_;
  std::string id_;
  LogShowing showing_;
  std::set<std::string> taken_;
  std::mutex writing_;
  std::list<std::future<void>> followers_;
};

}  // namespace

void show_group_logs(Jobs& jobs, const std::string& id, const LogShowing& showing) {
  GroupFollower(jobs, id, showing).show();
}

int follow_to_end(Jobs& jobs, const std::string& id, std::optional<int> tail,
                  bool logs_go_to_stderr) {
  const Outlet errors = outlet_for(STDERR_FILENO);
  const Outlet output = logs_go_to_stderr ? errors : outlet_for(STDOUT_FILENO);
  const auto write = [](int fd, std::string_view text) { write_all(fd, text); };
  const LogShowing showing{{}, tail, true, {output, errors, errors}, write};
  if (is_group_id(id)) {
    show_group_logs(jobs, id, showing);
  } else {
    jobs.show_logs(id, showing);
  }
  const Json ended = jobs.await_end(id, std::nullopt);
  print_remark(closing_message(ended, errors.colour));
  return exit_code_for(ended);
}

}  // namespace covey
