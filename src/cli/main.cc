#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/format.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "pool/service.h"
#include "runtime/link/stand_ins.h"
#include "runtime/store/store.h"
#include "server/server.h"
#include "server/workflow/sampler.h"
#include "system/os/file.h"
#include "targets/file_export.h"
#include "targets/host/container_run.h"
#include "targets/host/static_programs.h"
#include "targets/nodes/keeper.h"
#include "targets/order.h"
#include "targets/registry.h"
#include "targets/remote/attendant.h"
#include "targets/remote/far_host.h"

namespace covey {
namespace {

std::string overview() {
  std::vector<Strings> rows;
  for (const CommandEntry* entry : all_commands()) {
    rows.push_back({format("  {}", entry->name), std::string(entry->summary)});
  }
  return format(
      "Covey runs a distributed training job from one short file.\n\n"
      "Usage: covey COMMAND [ARGUMENTS]\n\nCommands:\n{}\n"
      "Examples:\n"
      "  covey init -f pytorch && covey run job.yaml\n"
      "  covey run -f pytorch -n 4 -- python train.py\n"
      "  covey logs last --rank 0\n\n"
      "`covey COMMAND --help` says more, and `covey --version` prints the version.\n",
      format_table(rows));
}

int dispatch(Strings words) {
  if (const std::optional<int> code = relay_question(words)) return *code;
  if (words.empty()) {
    write_all(STDERR_FILENO, overview());
    return kExitBadInput;
  }
  if (words.size() == 2 && words.front() == "help") words = {words.back(), "--help"};
  const std::string name = words.front();
  words.erase(words.begin());
  if (name == "--help" || name == "-h" || name == "help") {
    print_data(overview());
    return kExitSuccess;
  }
  if (name == "--version" || name == "version") {
    print_data(format("covey {}\n", version()));
    return kExitSuccess;
  }
  if (name == "__ssh" && !words.empty()) return stand_in_for_ssh(words);
  if (name == "__mpi-rank" && !words.empty()) return stand_in_for_rank(words);
  if (name == "__complete" && !words.empty()) return complete_words(words);
  if (name == "__supervise") return carry_out_order();
  if (name == "__sample") return start_sampler_as_ordered();
  if (name == "__export") return export_as_ordered();
  if (name == kRunContainerCommand && words.size() > 3) return run_container(words);
  if (name == kEndContainersCommand && !words.empty()) return end_containers(words);
  if (name == "__pool") return pool::serve_pool_as_ordered(print_remark);
  for (const Driver* driver : all_drivers()) {
    if (const auto code = driver->run_command(name, words)) return *code;
  }
  if (name == "__node" && words.size() == 1) return keep_node(words[0]);
  if (name == "__host" && words.size() == 1) return serve_session(words[0]);
  if (name == "__deputy" && words.size() == 1) return revive_as_deputy({words[0]});
  if (name == "__install" && words.size() == 2) {
    write_file(words[1],
               bytes_of(enum_named<StaticProgram>(words[0]).value_or(StaticProgram::kAgent)), 0755);
    return kExitSuccess;
  }
  if (name == "__private-server") {
    serve({default_home(), true});
    return kExitSuccess;
  }
  Strings names;
  for (const CommandEntry* entry : all_commands()) {
    if (entry->name == name) return run_command(*entry, std::move(words));
    names.emplace_back(entry->name);
  }
  for (const auto& [habit, ours] : {std::pair{"stop", "cancel"},
                                    {"kill", "cancel"},
                                    {"ps", "ls"},
                                    {"list", "ls"},
                                    {"delete", "rm"},
                                    {"dashboard", "ui"}}) {
    if (name == habit)
      throw Error(format("unknown command {}; did you mean '{}'?", quote(name), ours));
  }
  throw Error(format("unknown command {}; {}", quote(name), suggest(name, names)));
}

// Whatever state the caller left things in.
void prepare_process() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  (void)signal(SIGPIPE, SIG_IGN);
  (void)signal(SIGXFSZ, SIG_IGN);
  (void)signal(SIGCHLD, SIG_DFL);
}

}  // namespace
}  // namespace covey

int main(int argc, char** argv) {
  using namespace covey;
  try {
    prepare_process();
    return dispatch(Strings(argv + 1, argv + argc));
  } catch (const ReaderGone&) {
    return 128 + SIGPIPE;
  } catch (const Error& error) {
    print_remark(error.what());
    return error.exit_code();
  } catch (const std::exception& error) {
    print_remark(format("internal fault: {}; please report it", error.what()));
    return kExitFault;
  }
}
