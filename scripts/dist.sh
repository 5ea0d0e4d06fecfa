#!/usr/bin/env bash
# Builds dist/: a tarball with a static program, a Debian package, and Python wheels.
# Arguments are the versions of Python to build wheels with, or --no-wheel.

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/packages.sh"

stage=$PWD/build/stage

# What is linked in, or bundled into the dashboard, keeps its licence.
notices() {
  local package file
  for package in libc6-dev libstdc++6 ${debian_packages[build]}; do
    file=/usr/share/doc/$package/copyright
    [[ $package == *lib* || $package == *json* ]] || continue
    printf '\n===== %s\n\n' "$package"
    cat "$file" || say "NOTICES lacks the licence of $package; add it before you pass this on."
  done
  for package in preact uplot yaml anser; do
    printf '\n===== %s\n\n' "$package"
    cat web/node_modules/"$package"/LICENSE*
  done
}

# lay_out PREFIX
lay_out() {
  cmake --install build --strip --prefix "$1" >/dev/null
  notices >"$1/share/doc/covey/NOTICES"
}

make_tarball() {
  local name
  name=covey-$version-linux-$(uname -m)
  lay_out "$stage/$name"
  install -s build/covey-static "$stage/$name/bin/covey"
  tar -C "$stage" --owner=0 --group=0 --sort=name -czf "dist/$name.tar.gz" "$name"
}

make_deb() {
  local root=$stage/deb control
  lay_out "$root/usr"
  gzip -9n "$root/usr/share/man/man1/covey.1"
  mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
  install -Dm644 deploy/debian/covey.service "$root/lib/systemd/system/covey.service"
  install -Dm644 deploy/debian/default "$root/etc/default/covey"
  mkdir "$root/DEBIAN"
  install deploy/debian/prerm "$root/DEBIAN"
  echo /etc/default/covey >"$root/DEBIAN/conffiles"
  control=$(<deploy/debian/control)
  control=${control/@VERSION@/"$version"}
  control=${control/@ARCHITECTURE@/$(dpkg --print-architecture)}
  control=${control/@MAINTAINER@/"${DEBFULLNAME:-Covey}${DEBEMAIL:+ <$DEBEMAIL>}"}
  control=${control/@LIBC@/$(objdump -T build/covey | grep -oP 'GLIBC_\K[\d.]+' | sort -V | tail -1)}
  echo "$control" >"$root/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip --build "$root" dist >/dev/null
}

# make_wheel VERSION
# Beside build/ and with its compiler and batches, so that ccache knows the objects from there.
make_wheel() {
  local python=$envs/python$1/bin/python options=(--no-build-isolation --no-index)
  need_env "python$1"
  if ! env_is_ready "python$1"; then
    need_debian wheel
    python=python3 options=()
  fi
  CXX=c++ "$python" -m pip wheel --quiet --no-deps "${options[@]}" \
    --config-settings "cmake.define.COVEY_LAYERS=$(grep -oP '^COVEY_LAYERS:BOOL=\K.*' build/CMakeCache.txt)" \
    --config-settings "build-dir=build-wheel$1" --wheel-dir dist .
}

need_debian build
need_node
need_web_packages
make --no-print-directory build
cmake --build --preset release --target covey-static
version=$(build/covey --version | cut -d' ' -f2)

umask 022
rm -rf dist "$stage"
mkdir dist
make_tarball
if have dpkg-deb; then make_deb; else say "There is no dpkg-deb, so there is no Debian package."; fi
if (($# == 0)); then
  # The last one's wheel serves all later versions. Without conda there is only the system's Python.
  if conda_tool >/dev/null; then set -- 3.9 3.10 3.11 3.12; else set -- 3.11; fi
fi
for python_version; do
  [[ $python_version == --no-wheel ]] || make_wheel "$python_version"
done
ls dist
