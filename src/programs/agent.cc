// The static program in a replica's pod.

#include "targets/kubernetes/pod_entry.h"

int main(int argc, char** argv) {
  return covey::run_pod_program(covey::Strings(argv, argv + argc), nullptr);
}
