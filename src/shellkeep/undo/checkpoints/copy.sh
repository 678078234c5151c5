. ./job.sh
take() { { printf c && list "$1" >&3; } || full; }
store_all() { [ ! -s "$tmp/readable.$1" ] || isolated xargs -0 git hash-object -w --no-filters -- <"$tmp/readable.$1"; }
# Each file costs git a new file of its own, so many are shared between two processes.
store_halves() {
  [ -s "$tmp/readable.2" ] || { store_all 1; return; }
  store_all 2 >"$tmp/ids" &
  store_all 1 || { wait; return 1; }
  wait $! && cat "$tmp/ids"
}
# Each argument is a type letter and a path. Prints a letter for each (copied, writable or read-only folder, unreadable
# or gone), then the ids of the copies, which stay in $ids.
copy() {
  ids=''
  enter . || { for item; do printf u; done; return; }
  # A file can vanish or shrink between the test and the read.
  for _ in 1 2 3 4 5; do
    links=0 first_half=$(($# < 200 ? $# : $# / 2))
    : >"$tmp/outcomes" && : >"$tmp/readable.1" && : >"$tmp/readable.2" || exit
    for item; do
      path=${item#?} first_half=$((first_half - 1))
      [ "$first_half" != -1 ] || exec 3>>"$tmp/readable.2"
      if [ -L "$path" ]; then
        links=$((links + 1))
        if [ "$item" != "l$path" ]; then printf g
        elif readlink -n "$path" >"$tmp/link.$links" && [ -s "$tmp/link.$links" ]; then take "$tmp/link.$links"
        elif [ -L "$path" ]; then full
        else printf g; fi
      elif [ "$item" = "-$path" ] && [ -f "$path" ]; then
        if [ -r "$path" ]; then take "$path"; else printf u; fi
      elif [ "$item" = "d$path" ] && [ -d "$path" ]; then
        if [ ! -r "$path" ] || [ ! -x "$path" ]; then printf u; elif [ -w "$path" ]; then printf w; else printf r; fi
      else printf g; fi
    done >>"$tmp/outcomes" 3>>"$tmp/readable.1"
    ids=$(store_halves) || continue
    read -r outcomes <"$tmp/outcomes"
    [ "${#outcomes}" = $# ] || full
    [ "$links" = 0 ] || list "$tmp"/link.* | xargs -0 rm -f
    printf '%s\n' "$outcomes" "$ids"
    return
  done
  collect 2>/dev/null
  exit 1
}
