// The static program on a host that ssh reaches, and on the Slurm nodes behind such a host.

#include <openssl/ssl.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/format.h"
#include "runtime/link/stand_ins.h"
#include "system/os/fd.h"
#include "targets/nodes/keeper.h"
#include "targets/remote/far_host.h"
#include "targets/slurm/login_node.h"
#include "targets/ssh/ssh_supervisor.h"

int main(int argc, char** argv) {
  using namespace covey;
  // The host's settings are for its own OpenSSL.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  for (const int ignored : {SIGPIPE, SIGXFSZ}) (void)signal(ignored, SIG_IGN);
  (void)signal(SIGCHLD, SIG_DFL);
  const std::string name = argc > 1 ? argv[1] : "";
  const Strings words(argv + std::min(argc, 2), argv + argc);
  try {
    if (const std::optional<int> code = run_slurm_command(name, words)) return *code;
    if (!words.empty()) {
      if (name == "__host") return serve_session(words[0]);
      if (name == "__node") return keep_node(words[0]);
      if (name == "__ssh") return stand_in_for_ssh(words);
      if (name == "__mpi-rank") return stand_in_for_rank(words);
      if (name == kSshCommand) return supervise_on_host(words);
    }
    throw Error("this is the part of Covey for other hosts, which only Covey runs");
  } catch (const Error& error) {
    write_all(STDERR_FILENO, format("covey: {}\n", error.what()));
    return error.exit_code();
  }
}
