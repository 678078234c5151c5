# Prints the file $1, or else the mode and content of the copy of the path $3 in the record $2.
[ ! -f "$1" ] || exec cat "$1"
[ -d "$2/old" ] || exit 1
copy=$2/old$3
[ -f "$copy" ] && [ ! -L "$copy" ] || exit 2
{ stat -c %a "$copy" 2>/dev/null || stat -f %Mp%Lp "$copy"; } && cat "$copy"
