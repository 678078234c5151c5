# Writes its input, of $2 bytes, to the file $1.
trap '' XFSZ
umask 077
mkdir -p "${1%/*}" || exit
cat >"$1.$$" && [ "$(($(wc -c <"$1.$$")))" = "$2" ] && { sync "$1.$$" 2>/dev/null; mv -f "$1.$$" "$1"; } && exit
rm -f "$1.$$"
exit 1
