#!/usr/bin/env bash
# Runs a command in a clone of HEAD on a bare Debian 12, which has only git, make and sudo.
# Usage, as root: bare.sh root|user COMMAND...
# For example: bare.sh user make demo test

# shellcheck source=scripts/packages.sh
source "$(dirname "$0")/../scripts/packages.sh"

if ((EUID != 0 || $# < 2)) || [[ $1 != root && $1 != user ]]; then
  die "Usage, as root: bare.sh root|user COMMAND..."
fi
who=$1
shift

if [[ ! -d $cache/bare ]]; then
  need_debian bare
  rm -rf "$cache/bare.new"
  mkdir -p "$cache"
  debootstrap --variant=minbase --include=git,make,sudo,ca-certificates bookworm "$cache/bare.new" >/dev/null
  mv "$cache/bare.new" "$cache/bare"
fi

root=$(mktemp -d "$cache/bare-XXXXXX")
# Its mounts are in a namespace that has ended by then.
trap 'rm -rf --one-file-system "$root"' EXIT
cp -a "$cache/bare/." "$root"
chmod 755 "$root"
cp /etc/resolv.conf /etc/hosts "$root/etc"
[[ ! -d /usr/local/share/ca-certificates ]] || cp -r /usr/local/share/ca-certificates "$root/usr/local/share"
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # No package starts its daemon.
chmod +x "$root/usr/sbin/policy-rc.d"
git clone --quiet --no-hardlinks . "$root/srv/covey"
chroot "$root" sh -ec 'update-ca-certificates >/dev/null
  useradd --create-home user
  echo "user ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/user'
mkdir -p "$cache/bare-ccache" "$root/srv/ccache" "$root/.host"

# pivot_root, because a process under chroot may not make user namespaces.
# shellcheck disable=SC2016
unshare --mount --pid --fork --kill-child sh -ec '
  root=$1 who=$2
  mount --bind "$root" "$root"
  mount --bind "$3" "$root/srv/ccache"
  shift 3
  mount -t proc proc "$root/proc"
  mount --rbind /dev "$root/dev"
  mount --rbind /sys "$root/sys"
  pivot_root "$root" "$root/.host"
  cd /srv/covey
  umount --lazy /.host
  chown -R "$who:" /srv/covey /srv/ccache
  sudo -u "$who" CCACHE_DIR=/srv/ccache NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt "$@"
  exit
' sh "$root" "$who" "$cache/bare-ccache" "$@"
