#pragma once

// The user's terminal, shared by sessions that sign in and upload at once.
//
// ssh runs outside the terminal's session, so that it outlasts Ctrl-C and a hang-up. It asks its
// questions through SSH_ASKPASS, which is this program, and they are put to the user one by one.

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "base/text.h"
#include "system/os/fd.h"
#include "system/os/progress_bar.h"

namespace covey {

// Any thread may call. It has to be gone before this process forks.
class Attendant {
 public:
  // With a terminal, it answers for the sessions of this job, also those of its deputy.
  explicit Attendant(const std::string& job);
  Attendant(const Attendant&) = delete;
  Attendant& operator=(const Attendant&) = delete;
  ~Attendant();

  // Whether this process or another would ask the user.
  bool can_ask() const;
  // What ssh needs in its environment for that.
  Strings variables_for(const std::string& host) const;

  void expect_upload(int64_t bytes);
  void note_upload(int64_t bytes);

 private:
  void serve();
  std::string answer(const std::string& host, const std::string& question, bool is_notice);

  std::string address_;
  Fd terminal_;
  Fd listener_;
  std::mutex screen_;
  ProgressBar bar_{"uploading", 0};
  std::atomic<int64_t> expected_ = 0;
  std::atomic<int64_t> uploaded_ = 0;
  // By question: a key's passphrase, and the hosts that have had it.
  std::map<std::string, std::pair<std::string, std::set<std::string>>> passphrases_;
  std::jthread server_;
};

// If ssh has started this process to ask a question, passes it on and returns the exit code.
std::optional<int> relay_question(const Strings& words);

}  // namespace covey
