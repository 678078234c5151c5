# Starts a worker on request and reports its death. Its child watches for the end of input, and then kills all.
# protocol.py fills in the names in capitals. The braces make the shell read all of this before it runs any.
{
for __sk_dir in "${TMPDIR:-/tmp}" /tmp /dev/shm /var/tmp "${HOME:-/tmp}" "$PWD" ''; do
  [ -n "$__sk_dir" ] || { echo "${TMPDIR:-/tmp} is full or not writable, as is every other folder tried" >&3; exit 1; }
  case $__sk_dir in /*) __sk_dir=$__sk_dir/shellkeep-"$TAG";; *) continue;; esac
  mkdir -m 700 "$__sk_dir" || continue
  # A full disk may still take a folder and a FIFO, but not a byte.
  echo >"$__sk_dir/worker" && mkfifo "$__sk_dir/in" && break
  rm -rf "$__sk_dir"
done 3>&2 2>/dev/null
__sk_shell='sh'
! command -v "$WANTED_SHELL" >/dev/null || __sk_shell="$WANTED_SHELL"
. ./unattended.sh
exec 3>&2 2>/dev/null 4<&0
trap : HUP INT QUIT TERM
(
  trap '' HUP INT QUIT TERM
  exec <&4 >"$__sk_dir/in" 3>&- 4<&-
  cat
  [ -d "$__sk_dir" ] && [ ! -e "$__sk_dir/spare" ] || exit
  # No `read`: bash 3.2, which has this text from its own input, aborts here if that is redirected again.
  worker=$(cat "$__sk_dir/worker") && kill -KILL "$worker"
  kill -TERM 0
  true >"$__sk_dir/lost"
  . ./tree.sh
  end_tree "$TAG" ''
  ! afterwards=$(cat "$__sk_dir/afterwards") || [ -z "$afterwards" ] || sh "$afterwards" "$__sk_dir/lost" >/dev/null
  rm -rf "$__sk_dir"
  kill -KILL 0
) &
exec <"$__sk_dir/in" 4<&-
printf '\036%s00000000R%s\n' "$TOKEN" "$__sk_shell ${BASH_VERSION-}"; command -v "$__sk_shell"; printf '%s\000' "$__sk_dir"
# Both its ends are open. Left in place, it would block a search of the folder, and give that our commands.
rm -f "$__sk_dir/in"
__sk_died() {
  trap '' PIPE
  [ ! -s "$__sk_dir/state" ] || cat "$__sk_dir/state"
  rm -f "$__sk_dir/state" "$__sk_dir/stop" "$__sk_dir/worker"
  printf '\036%s%sD%s\000' "$TOKEN" "$1" "$2" >&3
  printf '\036%s%sD%s\000' "$TOKEN" "$1" "$2"
  trap - PIPE
}
__sk_release() { [ ! -p "$__sk_dir/out" ] || sh -c "$RELEASE" "$PATH" "$__sk_dir"; }
while read -r __sk_word __sk_nonce; do
  [ "$__sk_word" != quit"$TOKEN" ] || break
  case $__sk_word in *"$TOKEN") __sk_release;; esac
  [ "$__sk_word" != path"$TOKEN" ] || export PATH="$__sk_nonce"
  [ "$__sk_word" = start"$TOKEN" ] || continue
  (export SHELLKEEP_TAG="$TAG".0; exec "$__sk_shell" -s 2>&3 3>&-)
  set -- "$__sk_nonce" "$?"
  if [ -p "$__sk_dir/out" ]; then __sk_died "$@" 1<>"$__sk_dir/out" 3<>"$__sk_dir/err"; else __sk_died "$@"; fi
done
__sk_release
rm -rf "$__sk_dir"
printf '\036%s00000000Q\000' "$TOKEN"
wait
exit
}
