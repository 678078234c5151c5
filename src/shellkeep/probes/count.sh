# Each argument is a quoted call of `count`. They run side by side, and each line that one prints starts with its number.
. ./probing.sh
unset TIME_STYLE QUOTING_STYLE BLOCK_SIZE LS_BLOCK_SIZE BLOCKSIZE
ls -dq / >/dev/null 2>&1 && list='ls -ldnq' || list='ls -ldn'
emit() { printf '%s\000' "$1"; }
keep() { kept=$((kept + 1)); eval "path_$kept=\$1"; all="$all \"\$path_$kept\""; }
named() {
  each=$1; shift
  for wanted do
    case $wanted in
      p*) absolute "${wanted#?}"; if [ -e "$path" ] || [ -L "$path" ]; then "$each" "$path"; fi;;
      g*) each_match "$each" "${wanted#?}";;
    esac
  done
}
# count NUMBER SECONDS MODE ARGUMENT...: a few names, then the numbers of files, folders and bytes.
count() {
  number=$1 seconds=$2 mode=$3 late="$1 $late"; shift 3
  [ "$mode" != find ] || { absolute "$1"; shift; cd "$path" || exit; }
  # shellcheck disable=SC2016
  { case $mode in
    find) limited "$seconds" find "$@";;
    tree) kept=0 all=''; named keep "$@"; eval "set -- $all"; [ "$#" = 0 ] || limited "$seconds" find "$@" -print0;;
    *) named emit "$@";;
  esac || echo "$late" >&2; } |
    LC_ALL=C.UTF-8 xargs -0 -n 2000 sh -c '[ "$#" = 0 ] || $0 -- "$@" || echo "$late" >&2' "$list" | awk -v id="$number" '
    !/^[-dlbcps][-r][-w]/ { next }
    /^d/ { folders++; next }
    { files++; if (/^-/) bytes += $5 }
    files <= 5 { link = /^l/; for (n = /^[bc]/ ? 9 : 8; n--;) sub(/^[^ ]+ +/, ""); if (link) sub(/ -> .*/, ""); print id, $0 }
    END { printf "%d %d %d %.0f\n", id, files, folders, bytes }'
}
# In a subshell, `wait` waits for these alone. What a count prints is one write, so that two do not mix.
(for call do { answer=$(eval "count $call"); printf '%s\n' "$answer"; } & done; wait)
