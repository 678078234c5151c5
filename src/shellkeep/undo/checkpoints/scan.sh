. ./job.sh
token='' side=a debt='' half=''
[ ! -s "$tmp/token" ] || read -r token side <"$tmp/token"
[ ! -s "$store/debt" ] || read -r debt <"$store/debt"
[ "$side" = a ] && new=$tmp/b || new=$tmp/a
old=$tmp/$side
# The folders come in two halves, which are walked at the same time.
set_folders() {
  half=$1; shift
  : >"$tmp/token"
  list "$@" >"$tmp/folders.$half" || full
}
# The caller judges the error messages, so those of the two halves must not mix.
walk_half() {
  : >"$new.$1" && : >"$tmp/errors.$1" || exit
  errors=$([ -z "$entered" ] || describe 1 <"$tmp/folders.$1" 2>&1 >>"$new.$1")
  [ -z "$errors" ] || put "$tmp/errors.$1" "$errors"
}
# Straight to the caller: into a file on a full disk, git diff would write nothing and report nothing.
send_half() {
  [ ! -s "$tmp/errors.$1" ] || cat "$tmp/errors.$1" >&2
  printf '\0'
  if [ "$form" = whole ]; then head -c "$limit" "$new.$1" || return
  # GNU diff is the quickest, but BusyBox's is slower than git's.
  elif [ "$tool" = find ] && command -v diff >/dev/null; then diff -a -U0 "$old.$1" "$new.$1"
  else git diff --no-index -a -U0 "$old.$1" "$new.$1"; fi
  [ $? -le 1 ] && : >"$old.$1"
}
# Prints the epoch, the debt, the checkpoints, records of a clock file and the root, and the records in each half of
# the folders. A caller who gives the last scan's token need not set the folders again, and gets deltas.
scan() {
  limit=$2 entered=''
  if [ "$token" = "$1" ]; then form='delta'; elif [ -n "$half" ]; then form='whole'; else exit 75; fi
  : >"$tmp/token"
  [ -n "$epoch" ] || { epoch=$nonce; put "$store/epoch" "$epoch"; }
  put "$tmp/clock" now
  if enter .; then
    entered=yes
    [ ! -e "$stage" ] || rm -rf "$stage"
  elif [ -L "$root" ] || { [ -e "$root" ] && { [ ! -d "$root" ] || [ -x "$root" ]; }; }; then
    fail 'it is no longer a folder, or a symbolic link now leads to it'
  fi
  walk_half 1 & first=$!
  walk_half 2 & second=$!
  checkpoints
  list "$epoch" "$debt" "$refs" "$form"
  list "$tmp/clock" "$root" | describe 0
  { cd "$tmp" && wait $first && send_half 1 && wait $second && send_half 2; } || { wait; exit 1; }
  put "$tmp/token" "$nonce ${new##*/}"
}
list_folders() { limit=$1; shift; ! enter . || list "$@" | describe 1 | head -c "$limit"; }
