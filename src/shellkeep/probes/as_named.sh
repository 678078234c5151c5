# Travels with a read, and fails if a path leads to another whose name has one of the hints of a credential file.
. ./probing.sh
. ./follow.sh
hints=$1 others=''; shift
command -v readlink >/dev/null || exit 1
step() { [ "$1" = m ] || [ "$2" = "$named" ] || others="$others $2"; }
for wanted do
  absolute "$wanted"; named=${path%/.}; follow "$path"
done
[ -z "$others" ] || { printf '%s\n' "$others" | LC_ALL=C grep -aiqF -e "$hints"; [ "$?" = 1 ]; }
