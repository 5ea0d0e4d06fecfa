#!/usr/bin/env bash
# Runs the benchmarks. Arguments go to `python -m bench`.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

need_debian build processes browser
need_node
need_env torch
need_env tensorflow
env_is_ready torch || die "The peers come from conda-forge: install micromamba, mamba or conda."
# The benchmarks have no network.
((EUID != 0)) || testbed/slurm.sh install
((EUID != 0)) || need_sshd
if testbed/kube.sh check; then testbed/kube.sh install; fi
if [[ -z ${COVEY_BIN:-} ]]; then
  scripts/web.sh
  with_package release
  cmake --build --preset release --target all covey-simulation >&2
fi

PATH=$PATH:/usr/sbin:/sbin exec "$envs/torch/bin/python" -m bench \
  --covey "${COVEY_BIN:-build/covey}" --peers "$envs/torch/bin" "$@"
