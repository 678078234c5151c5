# show PATH [with_git]: prints $mark, the path, a NUL and the start of the file; then the same for what git holds of it.
# shellcheck disable=SC2154 # the scripts that take this in set mark and limit
show() {
  printf '%s%s\000' "$mark" "$1"
  [ ! -f "$1" ] || head -c "$limit" "$1" 2>/dev/null
  [ -z "$2" ] || for version in HEAD ''; do
    printf '%s%s\000' "$mark" "$1"
    safe_git -C "${1%/*}/" cat-file blob "$version:./${1##*/}" | head -c "$limit"
  done
}
