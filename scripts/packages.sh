# shellcheck shell=bash
# What Covey needs from Debian and conda-forge, and functions that install what is missing.
# The other scripts source this file.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/covey
envs=$(realpath -m "${COVEY_ENVS:-$cache/envs}")

declare -A debian_packages=(
  [build]="g++ cmake ninja-build ccache libboost1.81-dev libcli11-dev libfmt-dev
           nlohmann-json3-dev libyaml-dev libsqlite3-dev libjsonnet-dev libssl-dev
           libarchive-dev zlib1g-dev libpcre2-dev libabsl-dev tzdata"
  [node]="nodejs npm"
  [browser]="chromium fonts-dejavu-core"
  [unit]="libgtest-dev libgmock-dev librapidcheck-dev"
  [processes]="iproute2 util-linux procps curl openssl strace e2fsprogs"
  [manifests]="git podman runc catatonit busybox-static openssh-client
               microsocks tinyproxy-bin socat"
  [sshd]="openssh-server tcsh iproute2"
  [fuzz]="clang-19 libclang-rt-19-dev"
  [pytest]="python3-pytest python3-pytest-xdist python3-yaml python3-jsonschema
            python3-prometheus-client python3-cloudpickle"
  [demo]="python3-torch python3-numpy"
  [wheel]="python3-pip python3-venv python3-dev ca-certificates"
  [shells]="zsh fish groff-base"
  [bare]="debootstrap"
  [format]="clang-format-19"
  [lint]="clang-tidy-19 shellcheck python3"
)

declare -A conda_packages=(
  [demo]="python=3.11 pytorch-cpu numpy"
  [torch]="python=3.11 pytorch-cpu xgboost jax mpi4py openmpi ray-core lightgbm lightning
           accelerate transformers uv conda pytest pytest-xdist ruff mypy pyyaml scikit-learn
           jsonschema prometheus_client optuna hydra-core
           python-kubernetes cloudpickle nanobind scikit-build-core pip gymnasium playwright-python"
  [tensorflow]="python=3.11 tensorflow-cpu"
  [mpich]="python=3.11 mpich mpi4py"
  [horovod]="horovod pytorch-cpu=2.1.0"
  [apptainer]="python=3.11 apptainer"
  # Each of these builds a wheel. The oldest has the cloudpickle that PARL pins.
  [python3.9]="python=3.9 nanobind scikit-build-core pip cloudpickle=1.6 pytest"
  [python3.10]="python=3.10 nanobind scikit-build-core pip"
  [python3.11]="python=3.11 nanobind scikit-build-core pip"
  [python3.12]="python=3.12 nanobind scikit-build-core pip"
  # The newest, for tests of the wheel that 3.12 has built.
  [python3.15]="python=3.15 pip cloudpickle pytest"
)

say() { printf '==> %s\n' "$*" >&2; }

die() {
  say "$*"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# need_debian GROUP...: installs the packages of these groups that are missing.
need_debian() {
  local group package missing=() sudo=()
  if ! have apt-get; then
    say "There is no apt-get, so nothing is installed. scripts/packages.sh lists what is needed."
    return
  fi
  for group; do
    for package in ${debian_packages[$group]}; do
      [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
        missing+=("$package")
    done
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    have sudo || die "Ask root to run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "Installing ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${sudo[@]}" apt-get update -qq || say "apt-get update failed; trying with the lists there are"
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

# A Node.js from elsewhere will do, and Debian's would then only be in the way.
need_node() { have npm || need_debian node; }

# Installs the dashboard's packages, unless they are those of its lock file.
need_web_packages() {
  cmp -s web/package-lock.json web/node_modules/.installed && return
  npm ci --prefix web --no-audit --no-fund --ignore-scripts --loglevel error || return
  cp web/package-lock.json web/node_modules/.installed
}

# Prints the program that makes conda environments. Fails if there is none.
conda_tool() {
  local tool
  for tool in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    command -v "$tool" && return
  done
  return 1
}

# env_is_ready NAME: the environment was finished, and has each of its packages.
env_is_ready() {
  local package
  [[ -x $envs/$1/bin/python && ! -e $envs/$1.unfinished ]] || return 1
  for package in ${conda_packages[$1]}; do
    compgen -G "$envs/$1/conda-meta/${package%%=*}-[0-9]*.json" >/dev/null || return 1
  done
}

# make_env NAME COMMAND...: runs a command that makes the environment. An environment cannot be
# moved into place afterwards, so a marker beside it says that the command has yet to succeed.
make_env() {
  local directory=$envs/$1
  shift
  if [[ -e $directory.unfinished ]]; then
    rm -rf "$directory"
  elif [[ -e $directory ]]; then
    die "$directory is in the way. Remove it, or point COVEY_ENVS elsewhere."
  fi
  say "Making $directory"
  mkdir -p "$envs"
  touch "$directory.unfinished"
  "$@"
  rm "$directory.unfinished"
}

# need_env NAME: makes or completes a conda environment. With no conda tool it does nothing, so
# callers ask env_is_ready afterwards.
need_env() {
  local tool packages options lock
  env_is_ready "$1" && return
  tool=$(conda_tool) || return 0
  read -ra packages <<<"${conda_packages[$1]//$'\n'/ }"
  options=(--yes --quiet --prefix "$envs/$1" --override-channels --channel conda-forge)
  mkdir -p "$envs"
  exec {lock}>"$envs/$1.lock"
  flock "$lock"
  if env_is_ready "$1"; then
    : # Another run made it while this one waited.
  elif [[ -s $envs/$1/conda-meta/history && ! -e $envs/$1.unfinished ]]; then
    say "Adding what is missing to $envs/$1"
    "$tool" install "${options[@]}" "${packages[@]}"
  else
    make_env "$1" "$tool" create "${options[@]}" "${packages[@]}"
  fi
  exec {lock}>&-
}

# with_package PRESET: configures a build for the Python package too, if there is a Python for it.
with_package() {
  if env_is_ready torch; then
    cmake --preset "$1" "-DCOVEY_PYTHON=$envs/torch/bin/python" >/dev/null
  else
    cmake --preset "$1" >/dev/null
  fi
}

# Installs sshd, as root. Debian would start it, and enable it for every boot.
need_sshd() (
  if [[ -x /usr/sbin/sshd ]] || ! have apt-get; then
    need_debian sshd
    exit
  fi
  policy=/usr/sbin/policy-rc.d
  if [[ ! -e $policy ]]; then # A policy that is already there is the machine owner's choice.
    trap 'rm -f $policy' EXIT
    printf '#!/bin/sh\nexit 101\n' >$policy && chmod +x $policy
  fi
  need_debian sshd
  if have systemctl; then systemctl --quiet disable ssh || true; fi
)

# Makes Kubernetes, with an image of $COVEY_BIN, Slurm and sshd ready for tests, or says why it cannot.
need_testbeds() {
  if [[ -n ${KUBE_TESTBED_DIR:-} ]]; then
    say "Using the cluster in $KUBE_TESTBED_DIR"
  elif NO_KUBE_TESTBED=$(testbed/kube.sh check 2>&1); then
    KUBE_TESTBED_DIR=$(mktemp -d /tmp/kube-XXXXXX)
    export KUBE_TESTBED_DIR
    trap 'testbed/kube.sh down && rm -rf "$KUBE_TESTBED_DIR"' EXIT
    testbed/kube.sh up
  else
    export NO_KUBE_TESTBED
    say "Tests on Kubernetes will be skipped. $NO_KUBE_TESTBED"
  fi
  [[ -z ${KUBE_TESTBED_DIR:-} ]] || testbed/kube.sh image localhost/covey:1 "$COVEY_BIN:/usr/local/bin/covey"

  # It starts in a second, so each test starts and stops a Slurm of its own.
  if NO_SLURM_TESTBED=$(testbed/slurm.sh check 2>&1); then
    testbed/slurm.sh install
    need_env apptainer
  else
    export NO_SLURM_TESTBED
    say "Tests on Slurm will be skipped. $NO_SLURM_TESTBED"
  fi

  if ((EUID == 0)) && unshare --pid --fork --mount --net --uts --ipc true; then
    need_sshd
  else
    export NO_HOSTS_TESTBED="The hosts' testbed needs root, and to make namespaces."
    say "Tests over ssh will be skipped. $NO_HOSTS_TESTBED"
  fi
}

# python_tool NAME: prints the path of ruff or mypy, which Debian 12 lacks or has too old.
python_tool() {
  if env_is_ready torch; then
    echo "$envs/torch/bin/$1"
  else
    command -v "$1" || die "$1 is needed. Put it on PATH, or install micromamba and run this again."
  fi
}

# project_files PATTERN...: the files that git tracks or would track, one a line.
project_files() {
  local file
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    if [[ -f $file ]]; then echo "$file"; fi
  done
}
