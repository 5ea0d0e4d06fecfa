#!/usr/bin/env bash
# Builds the dashboard into web/dist, from where CMake takes it into the program.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

made=web/dist/app.js
if [[ -f $made && -z $(find web -name node_modules -prune -o -name dist -prune -o -type f -newer "$made" -print -quit) ]]; then
  exit
fi
if have npm && need_web_packages; then
  npm run --silent --prefix web build
else
  say "The dashboard needs npm, and its packages. Without them \`covey ui\` will not work; all else will."
fi
