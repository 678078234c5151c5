# An empty .git is the stand-in that kept a sandbox from making one. Removing it would free another sandbox's mount.
remove() {
  [ -d "$1" ] && [ -O "$1" ] && [ ! -L "$1" ] || return 0
  used=$(cat "$1/workspace")
  rm -rf "$1" || { chmod -R u+rwX "$1"; rm -rf "$1"; }
  for other in /tmp/shellkeep-sandbox-1.*/workspace; do
    [ ! -f "$other" ] || [ "$(cat "$other")" != "$used" ] || return 0
  done
  [ -z "$used" ] || rmdir "$used/.git"
  return 0
} 2>/dev/null
