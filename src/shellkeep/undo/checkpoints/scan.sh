. ./copy.sh
found='' token='' side=a debt='' half=''
[ ! -s "$tmp/token" ] || read -r token side <"$tmp/token"
[ ! -s "$store/debt" ] || read -r debt <"$store/debt"
[ "$side" = a ] && new=$tmp/b || new=$tmp/a
old=$tmp/$side
# The walk comes in two halves, as shell text, which run at the same time.
set_folders() {
  half=$1
  : >"$tmp/token"
  put "$tmp/walk.$half" "$2"
}
# The caller judges the error messages, so those of the two halves must not mix.
walk_half() {
  : >"$new.$1" && : >"$tmp/errors.$1" || exit
  # shellcheck disable=SC1090 # set_folders wrote it
  errors=$([ -z "$entered" ] || . "$tmp/walk.$1" 2>&1 >>"$new.$1")
  [ -z "$errors" ] || put "$tmp/errors.$1" "$errors"
}
# Ends each part of an answer. No record holds four slashes in a row, and a NUL could not travel with a command.
part() { printf '%s////' "$@"; }
# Straight to the caller: into a file on a full disk, git diff would write nothing and report nothing.
send_half() {
  if [ "$form" = whole ]; then head -c "$limit" "$new.$1" || return
  # GNU diff is the quickest, but BusyBox's is slower than git's.
  elif [ "$tool" = find ] && command -v diff >/dev/null; then diff -a -U0 "$old.$1" "$new.$1"
  else git diff --no-index -a -U0 "$old.$1" "$new.$1"; fi
  [ $? -le 1 ] && : >"$old.$1" && part '' || return
  [ ! -s "$tmp/errors.$1" ] || cat "$tmp/errors.$1" || return
  part ''
}
state() {
  [ -n "$epoch" ] || { epoch=$nonce; put "$store/epoch" "$epoch"; }
  checkpoints
  part "$epoch" "$debt" "$refs"
}
# Prints the state, then the records and errors of a clock file and the root, and of each half of the folders.
# A caller who gives the last scan's token need not set the folders again, and gets deltas.
scan() {
  limit=$2 entered=''
  if [ "$token" = "$1" ]; then form='delta'; elif [ -n "$half" ]; then form='whole'; else exit 75; fi
  : >"$tmp/token"
  put "$tmp/clock" now
  if enter .; then
    entered=yes
    [ ! -e "$stage" ] || rm -rf "$stage"
  elif [ -L "$root" ] || { [ -e "$root" ] && { [ ! -d "$root" ] || [ -x "$root" ]; }; }; then
    fail 'it is no longer a folder, or a symbolic link now leads to it'
  fi
  walk_half 1 & first=$!
  walk_half 2 & second=$!
  state
  part "$form"
  { errors=$(describe "$tmp/clock" "$root" -maxdepth 0 2>&1 >&3); } 3>&1
  part '' "$errors"
  { cd "$tmp" && wait $first && send_half 1 && wait $second && send_half 2; } || { wait; exit 1; }
  put "$tmp/token" "$nonce ${new##*/}"
}
list_folders() { ! enter . || eval "$2" | head -c "$1"; }
# After a scan: copy_small MOST_BYTES FILE... If one is larger it prints nothing, and no failure of it is the job's.
copy_small() (
  most=$1; shift
  for path; do
    shift
    if enter "${path%/*}" && [ -f "${path##*/}" ]; then set -- "$@" "-$path"; found=yes; else set -- "$@" none; fi
  done
  [ -n "$found" ] && enter . || exit 0
  large() { for item; do shift; [ "$item" = none ] || set -- "$@" "${item#?}"; done; find "$@" -prune -size "+${most}c"; }
  [ -n "$(large "$@")" ] || (copy "$@") || :
) 2>/dev/null
