#include "targets/remote/attendant.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/link/wire.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr const char* kAskVariable = "COVEY_ASK";
constexpr const char* kAskerVariable = "COVEY_ASK_FOR";

// Empty if `listener` is shut first.
std::string read_typed_line(const Fd& terminal, const Fd& listener, bool is_secret) {
  termios before{};
  tcgetattr(terminal.get(), &before);
  termios during = before;
  if (is_secret) during.c_lflag = (during.c_lflag & ~tcflag_t{ECHO}) | ECHONL;
  tcsetattr(terminal.get(), TCSANOW, &during);
  std::string line;
  std::array<pollfd, 2> wanted{{{terminal.get(), POLLIN, 0}, {listener.get(), POLLRDHUP, 0}}};
  for (char c = 0; poll(wanted.data(), wanted.size(), -1) > 0 && wanted[1].revents == 0 &&
                   read(terminal.get(), &c, 1) == 1 && c != '\n';)
    line += c;
  tcsetattr(terminal.get(), TCSANOW, &before);
  return line;
}

}  // namespace

Attendant::Attendant(const std::string& job)
    : address_(format("@covey/ask/{}/{}", geteuid(), job)),
      terminal_(try_open("/dev/tty", O_RDWR)) {
  if (terminal_ && tcgetpgrp(terminal_.get()) == getpgrp()) listener_ = try_listen(address_);
  if (listener_) server_ = std::jthread([this] { serve(); });
}

Attendant::~Attendant() {
  if (listener_) shutdown(listener_.get(), SHUT_RDWR);
}

bool Attendant::can_ask() const { return listener_ || try_connect(address_); }

Strings Attendant::variables_for(const std::string& host) const {
  // Before OpenSSH 8.4, only a DISPLAY makes ssh use the program.
  return {"SSH_ASKPASS=" + own_executable(), "SSH_ASKPASS_REQUIRE=force",
          "DISPLAY=" + get_env("DISPLAY").value_or("none"), format("{}={}", kAskVariable, address_),
          format("{}={}", kAskerVariable, host)};
}

void Attendant::expect_upload(int64_t bytes) { expected_ += bytes; }

void Attendant::note_upload(int64_t bytes) {
  uploaded_ += bytes;
  // The bar would erase a question.
  if (const std::unique_lock screen(screen_, std::try_to_lock); screen) {
    bar_.grow(expected_.exchange(0));
    bar_.show(uploaded_);
  }
}

void Attendant::serve() {
  for (pollfd wanted{listener_.get(), POLLIN | POLLRDHUP, 0}; (wanted.revents & POLLRDHUP) == 0;) {
    if (poll(&wanted, 1, -1) <= 0 || (wanted.revents & POLLRDHUP) != 0) continue;
    const Fd asker = accept_own_user(listener_.get());
    if (!asker) continue;
    try {
      const Json asked = read_frame(asker.get());
      send_frame(asker.get(),
                 {{"answer", answer(asked.at("host"), asked.at("question"), asked.at("notice"))}});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it only looked, or has left.
    }
  }
}

std::string Attendant::answer(const std::string& host, const std::string& question,
                              bool is_notice) {
  const auto known = passphrases_.find(question);
  // A host that asks again has found it wrong.
  if (known != passphrases_.end() && known->second.second.insert(host).second)
    return known->second.first;
  const std::scoped_lock screen(screen_);
  write_all(terminal_.get(), format("\r\x1b[K{}: {}{}", host, question, is_notice ? "\n" : ""));
  if (is_notice) return {};
  std::string line = read_typed_line(terminal_, listener_, !contains(question, "yes"));
  if (question.starts_with("Enter passphrase for key")) passphrases_[question] = {line, {host}};
  return line;
}

std::optional<int> relay_question(const Strings& words) {
  const auto address = get_env(kAskVariable);
  if (!address || words.size() != 1) return std::nullopt;
  const Fd attendant = try_connect(*address);
  if (!attendant || !is_own_user(attendant)) return kExitUnavailable;
  send_frame(attendant.get(), {{"host", get_env(kAskerVariable).value_or("")},
                               {"question", words.front()},
                               {"notice", get_env("SSH_ASKPASS_PROMPT") == "none"}});
  std::string unlimited;
  write_all(STDOUT_FILENO, read_frame(attendant.get(), &unlimited).value("answer", "") + "\n");
  return kExitSuccess;
}

}  // namespace covey
