# inventory.sh FOLDER MOST_BYTES: its size in kilobytes, its mode, and the names of all in it but folders.
export LC_ALL=C
cd "$1" || exit
printf '%s\0' "$(du -sk . 2>/dev/null)" "$(stat -c %a . 2>/dev/null || stat -f %Mp%Lp .)"
find . ! -type d -print0 | head -c "$2"
