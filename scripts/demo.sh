#!/usr/bin/env bash
# Builds Covey and trains the PyTorch example with it.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

has_torch() {
  "$1" -c 'import sys, torch.distributed
sys.exit(not torch.distributed.is_available())' 2>/dev/null
}

# Sets $python.
find_python() {
  local name
  for name in python python3; do
    python=$(command -v "$name") && has_torch "$python" && return
  done
  if env_is_ready torch; then
    python=$envs/torch/bin/python
  elif conda_tool >/dev/null; then
    need_env demo
    python=$envs/demo/bin/python
  else
    need_debian demo
    python=/usr/bin/python3
    has_torch "$python" || die "Activate a Python that has PyTorch, and run this again."
  fi
}

need_debian build
need_node
make --no-print-directory build
find_python
python=$("$python" -c 'import sys; print(sys.executable)')

# The job's command is `python`, a name that this interpreter may not go by.
mkdir -p build/demo
printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$python" >build/demo/python
chmod +x build/demo/python

say "Running examples/pytorch/job.yaml with $python"
PATH=$PWD/build/demo:$PATH exec build/covey run examples/pytorch/job.yaml
