# shellcheck shell=bash
# Shared by hosts.sh and slurm.sh, for machines whose user is not root.

# share LIST COMMAND...: runs COMMAND, which may mount over anything, and then lets every user read
# the directories of a colon-separated LIST at their own paths. Call it only in a mount namespace
# of the machine's own, since it hides a parent that only its owner may enter, such as /root.
share() {
  local directories held i parent part parts
  IFS=: read -ra directories <<<"$1"
  held=$(mktemp -d /run/share-XXXXXX)
  for i in "${!directories[@]}"; do
    mkdir "$held/$i"
    mount --bind "${directories[i]}" "$held/$i"
  done
  "${@:2}"
  for i in "${!directories[@]}"; do
    parent=
    IFS=/ read -ra parts <<<"${directories[i]#/}"
    for part in "${parts[@]}"; do
      parent+=/$part
      [[ -d $parent ]] || mkdir -m 755 "$parent"
      [[ $(stat -L -c %A "$parent") == *[xt] ]] || mount -t tmpfs -o mode=755 tmpfs "$parent"
    done
    mount --bind -o ro "$held/$i" "$parent"
  done
}
