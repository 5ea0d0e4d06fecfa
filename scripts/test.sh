#!/usr/bin/env bash
# Runs the unit tests under sanitizers, then the end-to-end tests. Arguments go to pytest.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

need_debian build unit processes manifests browser shells
need_node
environments=(torch tensorflow mpich horovod python3.9 python3.12 python3.15)
# Downloads and the unit tests each leave a core free, so a build goes on beside them.
(for name in "${environments[@]}"; do need_env "$name"; done) &
installer=$!

say "Unit tests"
cmake --preset asan
cmake --build --preset asan --target covey_unit_tests
ctest --preset asan --no-tests=error &
unit_tests=$!
[[ -n ${COVEY_BIN:-} ]] || make --no-print-directory build
wait "$unit_tests"
wait "$installer"

absent=()
for name in "${environments[@]}"; do
  env_is_ready "$name" || absent+=("$name")
done
python=$envs/torch/bin/python
if ! env_is_ready torch; then
  need_debian pytest
  # The tests' jobs run the `python` beside pytest's, and Debian has only `python3`.
  python=$PWD/build/test-bin/python
  mkdir -p "${python%/*}"
  ln -sf /usr/bin/python3 "$python"
fi

if [[ -z ${COVEY_BIN:-} ]]; then
  say "The packages"
  with_package release
  # Without conda, the wheel's tools would have to come from PyPI.
  if env_is_ready torch; then scripts/dist.sh 3.9 3.12; else scripts/dist.sh --no-wheel; fi
  export COVEY_DIST=$PWD/dist
fi

say "End-to-end tests"
export COVEY_BIN=${COVEY_BIN:-$PWD/build/covey}

need_testbeds

run_pytest() {
  # A user's PATH on Debian lacks the directories of some network tools.
  PATH=$PATH:/usr/sbin:/sbin COVEY_ENVS=$envs "$python" -m pytest tests/e2e "$@"
}

failed=0
if (($# == 0)); then
  run_pytest -m alone || failed=$?
  set -- -m "not alone"
fi
# Tests on a cluster mostly wait, so several run at once.
run_pytest -n 4 --dist loadgroup "$@" || failed=$?

if ((${#absent[@]} > 0)); then
  say "Tests that need these environments were skipped: ${absent[*]}."
  say "To run them, install micromamba, mamba or conda, and run \`make test\` again."
fi
exit "$failed"
