# The folder of all records on a target.
. ./listing.sh
# finish RECORD LATE. A record with no `seal` is of a save that broke off, so its call never ran.
finish() { if [ -f "$1/seal" ]; then sh "$1/seal" "$2"; elif [ ! -d "$1/blobs" ]; then erase "$1"; fi; }
load() {
  [ -s "$1/summary" ] || return 0
  cat "$1/steps" && printf '\0' || exit
  for kept in "$1"/git/*; do
    [ ! -s "$kept/steps" ] || { sed 's|$|//|' "$kept/places" && cat "$kept/steps" && printf '\0'; } || exit
  done
}
forget() { cd "$1" 2>/dev/null || exit 0; shift; for id; do erase "$id"; done; }
# What no history names any more, as when its server's state was deleted.
sweep() { find . ! -name . -prune -name 'chg-*' -mtime "+$1" | while read -r id; do erase "$id"; done; }
