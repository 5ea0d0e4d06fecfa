#include "system/os/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>

#include "base/format.h"
#include "system/os/file.h"

namespace covey {
namespace {

std::optional<rlimit>& inherited_file_limit() {
  static std::optional<rlimit> limit;
  return limit;
}

std::vector<char*> c_strings(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

ExitStatus decode(int status) {
  return WIFSIGNALED(status) ? ExitStatus{0, WTERMSIG(status)} : ExitStatus{WEXITSTATUS(status), 0};
}

void close_between(unsigned first, unsigned last) {
  if (first > last || syscall(SYS_close_range, first, last, 0) == 0) return;
  for (const std::string& name : list_directory("/proc/self/fd")) {  // Before Linux 5.9.
    const int64_t fd = parse_integer(name).value_or(-1);
    if (fd >= first && fd <= last) close(static_cast<int>(fd));
  }
}

// Everything that the child needs, made ready beforehand: between vfork and exec it shares this
// process's memory and may only make system calls.
struct Launch {
  const char* path;
  char* const* argv;
  char* const* environment;
  const char* workdir;
  std::vector<int> descriptors;
  const std::optional<rlimit>& file_limit;
  pid_t parent;
  bool detached;
  bool shares_group;
  volatile int error = 0;
};

[[noreturn]] void become(Launch& launch) {
  if (launch.detached) {
    setsid();
  } else {
    if (!launch.shares_group) setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launch.parent) _exit(1);
  }
  const int count = static_cast<int>(launch.descriptors.size());
  // Out of the way first, since one may sit where another has to go.
  for (int& fd : launch.descriptors) {
    if (fd < count) fd = fcntl(fd, F_DUPFD_CLOEXEC, count);
  }
  for (int fd = 0; fd < count; ++fd) dup2(launch.descriptors[static_cast<size_t>(fd)], fd);
  if (launch.file_limit) setrlimit(RLIMIT_NOFILE, &*launch.file_limit);
  for (const int ignored : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ}) {
    (void)signal(ignored, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (*launch.workdir == 0 || chdir(launch.workdir) == 0) {
    execve(launch.path, launch.argv, launch.environment);
  }
  launch.error = errno;
  _exit(127);
}

[[gnu::noinline]] pid_t vfork_into(Launch& launch) {
  // posix_spawn cannot ask for a signal on the parent's death, and fork is slower.
  const pid_t pid = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (pid == 0) become(launch);
  return pid;
}

[[noreturn]] void throw_spawn_error(const Program& program, const std::string& path, int error) {
  if (!program.workdir.empty() && access((program.workdir + "/.").c_str(), X_OK) != 0) {
    throw SpawnError(format("cannot enter {}: {}", program.workdir, error_text(errno)), 126);
  }
  const std::string& name = program.argv.front();
  std::string hint;
  if (error == ENOEXEC) hint = " (a script needs a #! line)";
  if (error == EACCES) hint = " (is it executable?)";
  if (error == ENOENT && exists(path.starts_with('/') ? path : program.workdir + "/" + path)) {
    hint = " (check its #! line, and that it has Unix line endings)";
  } else if (error == ENOENT) {
    throw SpawnError(format("{}: command not found{}", name,
                            contains(name, " ") ? " (in a list, each word is its own item)" : ""),
                     127);
  }
  throw SpawnError(format("{}: {}{}", name, error_text(error), hint), 126);
}

std::string_view search_path(const Strings& environment) {
  for (const std::string_view entry : environment) {
    if (entry.starts_with("PATH=")) return entry.substr(5);
  }
  return "/usr/local/bin:/usr/bin:/bin";
}

}  // namespace

std::optional<std::string> find_program(const std::string& name, std::string_view path,
                                        const std::string& workdir) {
  if (contains(name, "/")) return name;
  for (std::string directory : split(path, ':')) {
    if (!directory.starts_with('/')) directory.insert(0, workdir.empty() ? "./" : workdir + "/");
    std::string candidate = directory.append("/").append(name);
    if (access(candidate.c_str(), X_OK) == 0 && !is_directory(candidate)) return candidate;
  }
  return std::nullopt;
}

pid_t spawn(const Program& program) {
  const std::string& name = program.executable.empty() ? program.argv.at(0) : program.executable;
  auto path = find_program(name, search_path(program.environment), program.workdir);
  if (!path && name == "sh") path = "/bin/sh";
  if (!path) throw_spawn_error(program, "/nonexistent", ENOENT);
  const std::vector<char*> argv = c_strings(program.argv);
  const std::vector<char*> environment = c_strings(program.environment);
  Launch launch{path->c_str(),
                argv.data(),
                environment.data(),
                program.workdir.c_str(),
                program.descriptors,
                inherited_file_limit(),
                getpid(),
                program.detached,
                program.shares_group};
  const Fd null = open_file("/dev/null", O_RDWR);
  std::ranges::replace(launch.descriptors, -1, null.get());

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  const pid_t pid = vfork_into(launch);
  const int error = pid < 0 ? errno : launch.error;
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) return pid;
  if (pid > 0) wait_for(pid);
  throw_spawn_error(program, *path, error);
}

void replace_with(const Strings& argv) {
  (void)signal(SIGPIPE, SIG_DFL);
  execv(argv.at(0).c_str(), c_strings(argv).data());
  throw_errno("cannot run " + argv.front());
}

pid_t fork_process(const std::string& name, const std::vector<int>& keep,
                   const std::function<int()>& body) {
  const pid_t pid = fork();
  if (pid < 0) throw_errno("cannot start a process");
  if (pid > 0) return pid;
  int code = kExitFault;
  try {
    prctl(PR_SET_NAME, name.c_str());
    std::vector<int> kept = keep;
    std::ranges::sort(kept);
    unsigned next = STDERR_FILENO + 1;
    for (const int fd : kept) {
      if (fd <= STDERR_FILENO) continue;
      close_between(next, static_cast<unsigned>(fd) - 1);
      next = static_cast<unsigned>(fd) + 1;
    }
    close_between(next, UINT_MAX);
    {
      const Fd null = open_file("/dev/null", O_RDWR);
      for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
        if (!std::ranges::binary_search(kept, fd)) dup2(null.get(), fd);
      }
    }
    code = body();
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, format("covey: {}: {}\n", name, error.what()));
  }
  // The stack belongs to the parent: none of its destructors may run here.
  _exit(code);
}

std::optional<Reaped> try_reap(pid_t pid) {
  int status = 0;
  const pid_t ended = waitpid(pid, &status, WNOHANG);
  return ended > 0 ? std::optional(Reaped{ended, decode(status)}) : std::nullopt;
}

ExitStatus wait_for(pid_t pid) {
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return decode(status);
}

ExitStatus wait_relaying(std::initializer_list<int> signals, const std::function<pid_t()>& start) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGCHLD, SIGUSR1, SIGUSR2}) sigaddset(&set, signal);
  for (const int signal : signals) sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  for (const pid_t child = start();;) {
    if (const auto ended = try_reap(child)) return ended->status;
    const int signal = sigwaitinfo(&set, nullptr);
    if (std::ranges::count(signals, signal) > 0) kill(child, signal);
  }
}

bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void raise_open_file_limit() {
  rlimit limit{};
  if (inherited_file_limit() || getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  inherited_file_limit() = limit;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace covey
