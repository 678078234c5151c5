# shellcheck disable=SC2012,SC2015 # the names are our own
trap '' HUP PIPE XFSZ
umask 077
mkdir -p "$1" && cd "$1" || exit
cat >"$2" && [ "$(($(wc -c <"$2")))" = "$3" ] || { rm -f "$2"; exit 1; }
case $(dd if=/dev/null of="$2" conv=notrunc,fsync 2>&1) in *'unknown conversion'*) sync;; esac # older macOS
unset BLOCK_SIZE LS_BLOCK_SIZE QUOTING_STYLE
count=0 total=0
ls -1skt bak-* 2>/dev/null | while read -r size name; do
  count=$((count + 1)) total=$((total + size))
  [ "$count" -le "$4" ] && [ "$total" -le "$5" ] || [ "$name" = "$2" ] || rm -f "$name"
done
exit 0
