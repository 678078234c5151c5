. ./copy.sh
read_blobs() { printf '%s\n' "$@" | git cat-file --batch; }
read_labels() { git for-each-ref --format='%(contents)' refs/checkpoints; }
# load REF [TREE]: the commit, then its entries or how they differ from TREE.
load() {
  [ -s "$store/$1" ] || exit 75
  git cat-file commit "$1" && printf '\0' || exit
  if [ -n "$2" ]; then git diff-tree -r "$2" "$1"; else git ls-tree -r "$1"; fi
}
# save KNOWN_REFS STREAM DEBT [REF_TO_DROP...]. With no debt, unused objects are deleted.
save() {
  checkpoints; [ "$refs" = "$1" ] || exit 75
  printf %s "$2" | git fast-import --quiet --done || { collect 2>/dev/null; exit 1; }
  debt=$3; shift 3
  [ $# = 0 ] || { cd "$store" && list "$@" | xargs -0 rm -f; }
  [ "$debt" != 0 ] || { collect; echo "$nonce" >"$store/epoch"; }
  (put "$store/debt" "$debt"); checkpoints; printf %s "$refs"
}
tree() { list "$@" | git mktree -z; }
# Behind `head`, git's own status is lost, so a failure shows as a missing last line.
compare() { { git -c core.bigFileThreshold=8m diff-tree -p "$1" "$2" && echo end; } | head -c "$3"; }
# keep CHANGE BLOB...: a tree of its own holds a change's contents.
keep() {
  name=$1; shift
  id=$(for id; do printf '100644 blob %s\t%s\n' "$id" "$id"; done | sort -u | git mktree) || exit
  [ -d "$store/refs/changes" ] || mkdir "$store/refs/changes" || exit
  # An empty ref would stop all pruning.
  put "$tmp/kept" "$id" && mv "$tmp/kept" "$store/refs/changes/$name"
}
release() { for name; do list "$store/refs/changes/$name"; done | xargs -0 rm -f; }
export_blobs() {
  mkdir -p "$1" && cd "$1" && shift && rm -f "$tmp/index" "$tmp/index.lock" || exit
  for id; do printf '100644 %s\t%s\n' "$id" "$id"; done | staging update-index --index-info && staging checkout-index -af
}
