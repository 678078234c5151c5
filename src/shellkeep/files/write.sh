# shellcheck disable=SC2015 # `a && b || end` ends when either fails
. ../undo/lock.sh
path=$1 first_missing=$2 old_sum=$3 old_mode=$4 old_size=$5 sum=$6 mode=$7 size=$8 locks=$9 patience=${10} on_trial=${11}
copy=${12}
folder=${path%/*}/ work='' made='' base=''
export LC_ALL=C
trap '' HUP INT TERM PIPE XFSZ

end() {
  unlock
  [ -z "$work" ] || rm -rf "$work"
  at=${path%/*}
  while [ -n "$made" ] && [ "${#at}" -ge "${#first_missing}" ]; do rmdir "$at" 2>/dev/null; at=${at%/*}; done
  printf '%s\n' "$1"
  exit
}
holds() {
  if command -v sha256sum >/dev/null; then found=$(sha256sum <"$1"); else found=$(shasum -a 256 <"$1"); fi
  [ "${found%% *}" = "$2" ]
}
has_mode() { [ "$((0$(stat -c %a "$path" 2>/dev/null || stat -f %Mp%Lp "$path")))" = "$((0$1))" ]; }
is_real() { (cd -P "$1" && [ "${PWD%/}" = "${1%/}" ]) 2>/dev/null; }
in_place() { is_real "$folder" && [ ! -L "$path" ] && { [ -f "$path" ] || [ ! -e "$path" ]; }; }
# Older macOS knows no fsync here, and can only flush everything.
flush() { case $(dd if=/dev/null of="$1" conv=notrunc,fsync 2>&1) in *'unknown conversion'*) sync;; esac; }
# The file is cut to size only at the end, so the blocks that the old content needs are never given up.
rewrite() {
  cat "$1" 1<>"$path" || return
  dd if=/dev/null of="$path" bs=1 seek="$2" conv=fsync 2>/dev/null ||
    { dd if=/dev/null of="$path" bs=1 seek="$2" 2>/dev/null && { flush "$path" || :; }; }
}
# With a mode. A write clears the setuid and setgid bits.
put() {
  { has_mode "$3" || { chmod "$3" "$path" && chmod u+w "$path"; }; } &&
    rewrite "$1" "$2" && { has_mode "$3" || chmod "$3" "$path"; }
}
put_back() {
  if [ -n "$first_missing" ]; then rm -f "$path" && end "$1"; end torn; fi
  [ -w "$path" ] || chmod u+w "$path"
  put "$old" "$old_size" "$old_mode" || holds "$path" "$old_sum" && end "$1"
  [ -n "$copy" ] || work=''
  end "torn $old"
}
hold() { lock "${locks:-$work}" "$patience" 'a file write' "$1" || [ $? = 2 ] || end "locked $(lock_holder)"; }
# On trial a verdict follows the content. Unlike cat, BusyBox's head does not say that the disk is full.
receive() {
  if [ -z "$on_trial" ]; then cat; else { [ "$size" = 0 ] || head -c "$size"; } | cat; fi >"$work/new" || end "failed $base"
  holds "$work/new" "$sum" || { echo 'The new content did not arrive whole' >&2; end failed; }
}

[ -z "$copy" ] || { [ -f "$copy" ] && holds "$copy" "$old_sum"; } || end unsaved
if [ -n "$first_missing" ]; then
  is_real "${first_missing%/*}/" && [ ! -L "$first_missing" ] || end changed
  [ -d "$folder" ] || { made=yes; mkdir -p "$folder" || end failed; }
  in_place || end changed
  work=$(mktemp -d "$folder.shellkeep.XXXXXX") || end failed
  receive
  flush "$work/new"
  hold "$work/new"
  [ -z "$mode" ] || chmod "$mode" "$work/new" || end failed
  [ ! -e "$path" ] || end changed
  # Unlike mv, ln never replaces a file that appeared meanwhile. Some file systems have no links.
  ln "$work/new" "$path" 2>/dev/null || {
    [ ! -e "$path" ] && [ ! -L "$path" ] || end changed
    mv "$work/new" "$path" || end failed
  }
  rm -rf "$work"
else
  for base in "${TMPDIR:-/tmp}" /dev/shm "$folder"; do
    work=$(mktemp -d "$base/.shellkeep.XXXXXX" 2>/dev/null) && break
  done
  [ -n "$work" ] || { echo 'No temporary folder has room or can be written' >&2; end failed; }
  receive
  in_place && [ -r "$path" ] || end changed
  hold "$path"
  if [ -n "$copy" ]; then old=$copy now=$path
  else old=$work/old now=$work/old; cat "$path" >"$old" || end "failed $base"; fi
  holds "$now" "$old_sum" && has_mode "$old_mode" && in_place || end changed
  true 1<>"$path" || end failed
  if [ "$mode" = "$old_mode" ] && [ "${#mode}" -lt 4 ]; then rewrite "$work/new" "$size"
  else put "$work/new" "$size" "$mode"; fi || put_back failed
fi

if [ -n "$on_trial" ]; then
  echo trial
  read -r verdict
  case $verdict in
    keep) ;;
    undo) in_place || end overtaken; put_back undone ;;
    *) in_place && { [ ! -r "$path" ] || holds "$path" "$sum"; } || end overtaken; put_back undone ;;
  esac
fi
made=
end written
