// The static program in a supervisor's pod.

#include <openssl/ssl.h>

#include "targets/kubernetes/run/pod_entry.h"
#include "targets/kubernetes/run/pod_supervisor.h"

int main(int argc, char** argv) {
  // The image's settings are for its own OpenSSL.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  return covey::run_pod_program(covey::Strings(argv, argv + argc), covey::supervise_in_pod);
}
