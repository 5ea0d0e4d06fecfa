#!/usr/bin/env bash
# Soaks a server under AddressSanitizer, then runs the threaded parts under ThreadSanitizer.
# Usage: soak.sh [MINUTES [asan|tsan]]. ThreadSanitizer gets a sixth of the time.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

seconds=$((${1:-30} * 60))
need_debian build unit processes manifests
need_env torch
env_is_ready torch || die "This needs micromamba, mamba or conda."
python=$envs/torch/bin/python

for preset in ${2:-asan tsan}; do
  cmake --preset "$preset" >/dev/null
  cmake --build --preset "$preset" --target covey
  export COVEY_BIN=$PWD/build/$preset/covey
  rm -f "build/$preset"/sanitizer.*
  passed=true
  if [[ $preset == asan ]]; then
    PYTHONPATH=tests/e2e "$python" tests/soak/soak.py "$seconds" || passed=false
  else
    # ThreadSanitizer cannot live with every placing of addresses.
    PYTHONPATH=tests/e2e setarch -R "$python" tests/soak/soak.py $((seconds / 6)) || passed=false
    need_testbeds
    PATH=$PATH:/usr/sbin:/sbin setarch -R "$python" -m pytest -q -n 3 --dist loadgroup \
      tests/e2e/test_{operator,slurm_failures,api_sessions,api_views}.py || passed=false
  fi
  if compgen -G "build/$preset/sanitizer.*" >/dev/null; then
    cat "build/$preset"/sanitizer.*
    passed=false
  fi
  $passed || die "The soak under $preset failed."
done
