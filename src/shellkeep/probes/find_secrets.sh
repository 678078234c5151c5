# Names go to stdout, one a line, with \001 for a line break. Where symlinks lead goes to stderr.
# Then it shows the first few that match $likely, which mostly spares a second trip.
# shellcheck disable=SC2016 # find's sh expands its own variables
. ./probing.sh
. ./show.sh
seconds=$1 hints=$2 likely=$3 mark=$4 limit=$5 with_git=$6; shift 6
roots='' skipped=.git count=0
# macOS has realpath only from version 13.
resolve='realpath "$@" >&3'
command -v realpath >/dev/null || resolve='perl -MCwd=abs_path -le "print abs_path(\$_) for @ARGV" "$@" >&3'
add() {
  [ -d "$1" ] && cd -P "$1" 2>/dev/null && set -- "$PWD"
  roots="$roots \"\$root_$count\""; eval "root_$count=\$1"; count=$((count + 1))
}
search() {
  for wanted do
    case $wanted in
      p*) absolute "${wanted#?}"; [ ! -e "$path" ] || add "$path";;
      g*) each_match add "${wanted#?}";;
      r*) top=$(safe_git -C "${wanted#?}" rev-parse --show-toplevel); [ -n "$top" ] || continue
          [ "$#" != 1 ] || skipped=node_modules
          add "$top"; safe_git -C "$top" ls-tree -r -z --name-only HEAD | tr '\n\000' '\001\n' |
            LC_ALL=C grep -aiF -e "$hints" |
            while IFS= read -r name; do printf '%s/%s\000' "$top" "$name"; done;;
    esac
  done
  eval "set -- $roots"
  [ "$#" = 0 ] || {
    # The top levels come first, since time may run out in some deep corner.
    find -H "$@" -maxdepth 2 ! -type d -print0 2>/dev/null
    limited "$seconds" find -H "$@" \( -name .git -o -name "$skipped" \) -prune -o -type f -print0 \
      -o -type l -print0 -exec sh -c "$resolve" sh {} + 3>&2
  }
}
names=$(search "$@" | tr '\n\000' '\001\n' | LC_ALL=C grep -aiF -e "$hints")
printf '%s\n' "$names"
[ -z "$names" ] || printf '%s\n' "$names" | LC_ALL=C grep -aiE -e "$likely" | awk '!seen[$0]++ && ++count <= 20' |
  while IFS= read -r name; do [ ! -f "$name" ] || show "$name" "$with_git"; done
