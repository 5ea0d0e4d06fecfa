// The static program in a replica's pod, or in a Slurm step's image.

#include "targets/kubernetes/run/pod_entry.h"
#include "targets/nodes/keeper.h"

int main(int argc, char** argv) {
  if (argc == 3 && std::string_view(argv[1]) == "__node") return covey::keep_node(argv[2]);
  return covey::run_pod_program(covey::Strings(argv, argv + argc), nullptr);
}
