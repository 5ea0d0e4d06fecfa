#!/usr/bin/env bash
# Runs every formatter check and linter, and fails at the end if any of them did.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

failed=()

check() {
  local name=$1
  shift
  say "$name"
  "$@" || failed+=("$name")
}

# One run for each example, because several are called train.py.
check_types() {
  local example status=0
  local -x MYPYPATH=python
  "$mypy" bench scripts python/covey python/hydra_plugins src || status=1
  for example in $(project_files 'examples/*.py' 'examples/*/covey-plugin-*'); do
    "$mypy" --no-error-summary "$example" || status=1
  done
  return "$status"
}

# Two types of one name in one namespace compile and link, and then share each other's members.
check_type_names() {
  local twice headers
  mapfile -t headers < <(project_files 'src/*.h')
  twice=$(awk '
    /^namespace / { space = $2 }
    /^(struct|class) .*\{/ { print space "::" $2 }' "${headers[@]}" | sort | uniq -d)
  [[ -z $twice ]] || say "Defined twice: $twice"
  [[ -z $twice ]]
}

need_debian build unit format lint
need_env torch
need_node
need_web_packages
ruff=$(python_tool ruff)
mypy=$(python_tool mypy)
mapfile -t cpp < <(project_files '*.cc' '*.h')
mapfile -t shell < <(project_files '*.sh' .ci/run deploy/debian/prerm ':!tests/e2e/fixtures')
mapfile -t stored_shell < <(project_files 'tests/e2e/fixtures/*.sh')

check clang-format clang-format-19 --dry-run --Werror "${cpp[@]}"
check "type names" check_type_names
check includes python3 scripts/includes.py .
check "ruff check" "$ruff" check
check "ruff format" "$ruff" format --check
check mypy check_types
for tool in eslint tsc prettier; do
  check "$tool" npm run --silent --prefix web "$tool"
done
check ShellCheck shellcheck --external-sources "${shell[@]}"
# A stored job's script has to stay byte for byte, so it cannot name its shell.
check "ShellCheck of fixtures" shellcheck --shell=sh "${stored_shell[@]}"
with_package asan
check clang-tidy python3 scripts/tidy.py --build build/asan --passed "$cache/tidy"

((${#failed[@]} == 0)) || die "Failed: ${failed[*]}. \`make format\` mends the layout."
