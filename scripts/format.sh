#!/usr/bin/env bash
# Formats all C++, Python and TypeScript in place.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

need_debian format
need_env torch
need_node
need_web_packages
ruff=$(python_tool ruff)

project_files '*.cc' '*.h' | xargs clang-format-19 -i
"$ruff" check --select I --fix --quiet
"$ruff" format
npm run --silent --prefix web format
