#!/usr/bin/env bash
# Runs the unit tests under sanitizers, then the end-to-end tests. Arguments go to pytest.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

need_debian build unit processes manifests
absent=()
for name in torch tensorflow mpich; do
  need_env "$name"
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

say "Unit tests"
cmake --preset asan
cmake --build --preset asan --target covey_unit_tests
ctest --preset asan --no-tests=error

say "End-to-end tests"
[[ -n ${COVEY_BIN:-} ]] || make --no-print-directory build
# A user's PATH on Debian lacks the directories of some network tools.
PATH=$PATH:/usr/sbin:/sbin COVEY_ENVS=$envs COVEY_BIN=${COVEY_BIN:-$PWD/build/covey} \
  "$python" -m pytest tests/e2e "$@"

if ((${#absent[@]} > 0)); then
  say "Tests that need these environments were skipped: ${absent[*]}."
  say "To run them, install micromamba, mamba or conda, and run \`make test\` again."
fi
