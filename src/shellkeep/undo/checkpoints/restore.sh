. ./job.sh
# The xargs of older macOS has no -r, and needs none.
with_each() { if xargs -r true </dev/null 2>/dev/null; then xargs -0 -r "$@"; else xargs -0 "$@"; fi; }
# Pass on the paths that no symbolic link leads to. With `folders`, they must be folders themselves.
reachable() (
  only=$1; shift
  for path; do
    if [ "$path" = . ]; then list "$root"
    elif enter "${path%/*}"; then
      name=./${path##*/}
      [ "$only" != folders ] || { [ -d "$name" ] && [ ! -L "$name" ]; } && list "${root%/}${path#.}"
    fi
  done
)
# Files are written beside the workspace's own, so that each then takes its place by a rename.
begin() {
  mkdir -p "$root" && enter . || exit
  if [ -w . ]; then stage=$PWD/$stage; else stage=$tmp/stage; fi
  rm -rf "$stage" "$tmp/index" "$tmp/index.lock"
  trap 'cd /; rm -rf "$stage"; unlock' EXIT
  trap 'exit 1' HUP INT TERM PIPE
  mkdir "$stage" && cd "$stage" || exit
}
write_out() { list "$@" | staging update-index -z --index-info && staging checkout-index -a || exit; }
# The last look before the first change. If a path is no longer as it was copied, print what is there and stop.
commit() {
  enter . || exit
  copied=$1
  found=$(eval "$2" 2>/dev/null; echo .)
  [ "$found" = "$copied." ] || { printf 'busy\0%s' "${found%.}"; exit 0; }
  trap '' HUP INT TERM PIPE
  put "$store/epoch" "$nonce"
}
# The other two ways to put a staged file in its place keep an owner that chown cannot give. Each takes FOLDER,
# NUMBER, NAME and MODE.
write_into() (
  enter "$1" || exit
  [ -n "$(find "./$3" -prune -type f -links 1)" ] || { place "$1" "$2" "$3"; exit; }
  [ -w "./$3" ] || chmod u+w "./$3"
  cat "$stage/$2/$3" >"./$3"
  [ -n "$(find "./$3" -prune -perm "$4")" ] || chmod "$4" "./$3"
)
make_in() (
  enter "$1" && draft=./${stage##*/}-new && rm -f "$draft" || exit
  { cp -P "$stage/$2/$3" "$draft" && { [ -L "$draft" ] || chmod "$4" "$draft"; } && mv -f "$draft" "./$3"; } ||
    rm -f "$draft"
)
place() {
  (enter "$1" && from=$stage/$2 && shift 2 && for name; do list "$from/$name"; done |
    xargs -0 sh -c 'exec mv -f "$@" .' sh)
}
