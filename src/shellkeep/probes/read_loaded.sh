# For each file that an argument names or matches, prints a mark, its path, a NUL and its start.
. ./probing.sh
mark=$1 limit=$2; shift 2
show() { [ ! -f "$1" ] || { printf '%s%s\000' "$mark" "$1"; head -c "$limit" "$1"; }; }
for wanted do
  case $wanted in
    p*) absolute "${wanted#?}"; show "$path";;
    g*) each_match show "${wanted#?}";;
  esac
done
