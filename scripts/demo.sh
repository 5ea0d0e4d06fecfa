#!/usr/bin/env bash
# Builds Covey and trains the PyTorch example with it.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

# The example needs PyTorch 2, which rules out Debian 12's python3-torch.
has_torch() {
  "$1" -c 'import sys, torch.distributed
sys.exit(int(torch.__version__.split(".")[0]) < 2 or not torch.distributed.is_available())' \
    2>/dev/null
}

make_venv() {
  local base=python3
  if ! python3 -c 'import ensurepip' 2>/dev/null; then
    need_debian venv
    base=/usr/bin/python3
  fi
  "$base" -m venv "$envs/demo-venv"
  say "pip's default torch is several GB. Set PIP_INDEX_URL to PyTorch's CPU index for a small one."
  "$envs/demo-venv/bin/python" -m pip install torch numpy
}

# Sets $python.
find_python() {
  local name
  for name in python python3; do
    python=$(command -v "$name") && has_torch "$python" && return
  done
  for name in torch demo demo-venv; do
    python=$envs/$name/bin/python
    [[ ! -e $envs/$name.unfinished ]] && has_torch "$python" && return
  done
  if conda_tool >/dev/null; then
    need_env demo
    python=$envs/demo/bin/python
  else
    make_env demo-venv make_venv
    python=$envs/demo-venv/bin/python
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
