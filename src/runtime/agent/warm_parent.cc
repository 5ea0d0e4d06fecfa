#include "runtime/agent/warm_parent.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "job/spec/commands.h"
#include "runtime/agent/probes.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/socket.h"

namespace covey {
namespace {

constexpr const char* kWarmParentText =
#include "warm_parent_text.h"
    ;

constexpr int kForkPatienceMs = 30'000;

struct PythonCommand {
  Strings interpreter;
  Strings arguments;  // From the script, -m or -c on.
};

// The shell knows best what the words of its command are.
Strings words_of_program(Program program) {
  constexpr std::string_view kExec = "exec ";
  if (program.argv.size() < 3 || !is_shell(base_name(program.argv[0]))) return program.argv;
  std::string& script = program.argv.back();
  if (!script.starts_with(kExec)) throw Error("the command is more than one program");
  script = "printf '%s\\0' " + script.substr(kExec.size());
  // A Python that the words call for must not wait for this agent, which waits for it.
  std::erase_if(program.environment,
                [](const std::string& entry) { return entry.starts_with("COVEY_PROBE="); });
  Strings words = split(
      capture(std::move(program), {}, {std::chrono::seconds(30), size_t{8} << 20U}).output, '\0');
  words.pop_back();
  return words;
}

// Throws Error.
PythonCommand python_command_of(const Program& program) {
  const Strings words = words_of_program(program);
  const std::string_view name = words.empty() ? "" : base_name(words[0]);
  if (!name.starts_with("python") ||
      name.find_first_not_of("0123456789.", 6) != std::string::npos) {
    throw Error("the command is not `python`");
  }
  auto word = words.begin() + 1;
  for (; word < words.end() && word->starts_with('-') && *word != "-m" && *word != "-c"; ++word) {
    if (*word == "-W" || *word == "-X") {
      if (++word == words.end()) break;
    } else if (!word->starts_with("-W") && !word->starts_with("-X") &&
               (*word == "-" || word->find_first_not_of("bBOPqsu", 1) != std::string::npos)) {
      throw Error(format("Python's option {} is in the way", *word));
    }
  }
  const Strings arguments(word, words.end());
  if (arguments.size() < (!arguments.empty() && arguments[0].starts_with('-') ? 2U : 1U)) {
    throw Error("the command names no script");
  }
  const std::string& script = arguments[0];
  const std::string path =
      script.starts_with('/') || program.workdir.empty() ? script : program.workdir + "/" + script;
  if (!script.starts_with('-') && (!exists(path) || script.ends_with(".pyc") ||
                                   script.ends_with(".zip") || script.ends_with(".pyz"))) {
    throw Error(format("{} is no file of source", script));
  }
  return {{words.begin(), word}, arguments};
}

}  // namespace

WarmParent::WarmParent(EventLoop& loop, Uplink& supervisor, const ProcessId& replica,
                       const Program& first, int ranks, const Strings& modules,
                       const std::string& directory, Strings secrets)
    : supervisor_(supervisor),
      id_{replica.attempt, replica.role, replica.replica, "preload"},
      secrets_(std::move(secrets)) {
  try {
    if (directory.empty()) throw Error("the command runs in a container");
    const PythonCommand command = python_command_of(first);
    interpreter_ = command.interpreter;
    ProcessOrder order{id_, ProcessKind::kHelper, interpreter_, first.workdir, {"COVEY_PROBE=off"}};
    provide_python_file(order.argv.emplace_back(directory + "/warm_parent.py"), kWarmParentText);
    for (const Strings& words :
         {Strings{std::to_string(ranks)}, modules, Strings{"--"}, command.arguments}) {
      order.argv.insert(order.argv.end(), words.begin(), words.end());
    }
    order.environment.insert(order.environment.end(), first.environment.begin(),
                             first.environment.end());
    auto [ours, theirs] = make_socket_pair(SocketKind::kDatagrams);
    Child& process = process_.emplace(loop, supervisor, std::move(order), secrets_);
    process.start(process.program(), theirs.get());
    is_loading_ = true;
    control_.emplace(loop, std::move(ours)).when_readable([this] { settle(read_report()); });
  } catch (const Error& error) {
    give_up(error.what());
  }
}

WarmParent::~WarmParent() {
  if (pid() == 0) return;
  kill(-pid(), SIGKILL);
  while (waitpid(-pid(), nullptr, 0) > 0) {
  }
}

void WarmParent::when_settled(Callback callback) {
  on_settled_ = std::move(callback);
  if (!is_loading_ && on_settled_) std::exchange(on_settled_, {})();
}

void WarmParent::resume_reading() {
  if (process_) process_->resume_reading();
}

void WarmParent::note_exit(pid_t pid) {
  if (pid != this->pid()) return;
  process_.value().mark_ended();
  kill(-pid, SIGKILL);
}

Json WarmParent::read_report() const {
  std::array<char, 16384> text;
  pollfd wanted{control_.value().fd(), POLLIN, 0};
  poll(&wanted, 1, kForkPatienceMs);
  const ssize_t size = std::max<ssize_t>(recv(wanted.fd, text.data(), text.size(), 0), 0);
  const Json report = Json::parse(text.data(), text.data() + size, nullptr, false);
  return report.is_object() ? report : Json{{"unfit", "the process that preloads has ended"}};
}

void WarmParent::settle(const Json& report) {
  is_loading_ = false;
  process_.value().drain(false);
  if (report.contains("unfit")) give_up(report.at("unfit"));
  when_settled(std::move(on_settled_));
}

void WarmParent::give_up(const std::string& reason) {
  control_.reset();
  if (pid() != 0) kill(-pid(), SIGKILL);
  supervisor_.send(Output{id_, Stream::kStderr},
                   mask_secrets(format("starting cold, because {}\n", reason), secrets_));
}

pid_t WarmParent::fork(const Program& program, const ProcessId& id, Fd& lifeline) {
  if (!control_) return 0;
  id_.attempt = id.attempt;
  try {
    const PythonCommand command = python_command_of(program);
    if (command.interpreter != interpreter_) throw Error("the ranks run Python in different ways");
    Strings order{program.workdir, std::to_string(command.arguments.size())};
    for (const Strings* words : {&command.arguments, &program.environment}) {
      order.insert(order.end(), words->begin(), words->end());
    }
    const Fd order_file = memory_file(join(order, std::string_view("\0", 1)));
    const Fd null = open_file("/dev/null", O_RDWR);
    Pipe pipe = make_pipe();
    std::vector<int> descriptors{order_file.get(), pipe.reader.get()};
    for (const int fd : program.descriptors) descriptors.push_back(fd < 0 ? null.get() : fd);
    try_send(control_->fd(), "!", descriptors);
    const Json report = read_report();
    if (report.contains("unfit")) throw Error(report.at("unfit"));
    lifeline = std::move(pipe.writer);
    return report.at("pid");
  } catch (const Error& error) {
    give_up(error.what());
    return 0;
  }
}

}  // namespace covey
