# The part of seal.sh for git. A repository's `steps` are the refs and index entries that went (-) and came (+), and both stashes.
# Files that were clean and have changed get their old content from the old index, and become roots.
# shellcheck disable=SC2016,SC2154 # awk's text is not the shell's; shared with seal.sh
# These two take `old`, a folder of the work tree and names in it, as awk's batches do.
watch() { folder=$2; shift 2; for name; do list "$folder${name#.}"; done >>"$record/roots.flat.G"; }
recall() { folder=$2; shift 2; for name; do list "${folder#"$top"}${name#.}"; done >>"$kept/$listed.list"; }
recall_files() { listed=files; recall "$@"; }
recall_folders() { listed=folders; recall "$@"; }
old_git() { GIT_INDEX_FILE=$kept/index own_git "$@"; }
seal_repository() {
  kept=${1%/}
  { IFS= read -r git_folder && IFS= read -r top; } <"$kept/places" && cd "$top" 2>/dev/null || return 0
  export GIT_DIR="$git_folder"
  refs >"$kept/now.list" || return 0
  : >"$kept/files.list"; : >"$kept/folders.list"
  steps=$({
    cat "$kept/refs.list"
    # shellcheck disable=SC3013 # every sh that we run in has -ef
    [ "$kept/index" -ef "$git_folder/index" ] && [ ! -f "$kept/dirty.list" ] && same=yes || same=''
    [ -n "$same" ] || old_git ls-files -s -z | lettered i
    echo '=//'
    cat "$kept/now.list"
    [ -n "$same" ] || own_git ls-files -s -z | lettered i
    [ ! -f "$kept/dirty.list" ] || { cat "$kept/dirty.list"; dirty --exclude-standard | lettered d; echo 'w//'; }
  } | kept=$kept top=$top own=$git_folder awk "$common_awk"'
    function name_in(line) { return substr(line, index(line, "\t") + 1, length(line) - index(line, "\t") - 2) }
    function tell(name) { if (!(name in told)) { told[name]; print "path|" ENVIRON["own"] "/" name "//\ncount|1//" >summary } }
    function differs(sign, line) {
      print sign line >out
      if (line ~ /^r/) tell(substr(line, 2, index(line, " ") - 2))
      else if (line !~ /^i160000/) wanted["/" name_in(line)]
      if (line ~ /^i/) tell("index")
    }
    function was_dirty(path) { do if (path in dirty) return 1; while (path = parent(path)) }
    BEGIN { out = ENVIRON["kept"] "/steps"; summary = ENVIRON["kept"] "/summary"; printf "" >out; sign = "-" }
    /^w/ { files = 1 }
    length($0) < 4 { if (/^=/) sign = "+"; next }
    /^s/ { stash[sign] = stash[sign] sign $0 "\n"; next }
    /^[xd]/ { path = "/" substr($0, 2, length($0) - 3); sub(/\/$/, "", path); if (/^x/) dirty[path]; else wanted[path]; next }
    /^rrefs\/stash / { next }
    sign == "-" { old[$0]; if (/^i/) tracked["/" name_in($0)]; next }
    $0 in old { delete old[$0]; next }
    { differs("+", $0) }
    END {
      for (line in old) differs("-", line)
      was = stash["-"]; now = stash["+"]; gsub(/(^|\n)./, "", was); gsub(/(^|\n)./, "", now)
      if (was != now) { printf "%s%s", stash["-"], stash["+"] >out; tell("refs/stash") }
      if (!files) exit
      top = ENVIRON["top"]
      for (path in tracked) while ((path = parent(path)) && !(path in folders)) folders[path]
      for (path in wanted) if (!was_dirty(path)) do {
        if (path in watched) break
        watched[path]; batch("watch old", top path)
        if (path in tracked) batch("recall_files old", top path)
        else if (path in folders) batch("recall_folders old", top path)
      } while (path = parent(path))
      end_batches()
    }') || return
  eval "$steps"
  [ -s "$kept/files.list" ] || [ -s "$kept/folders.list" ] || return 0
  mirror=$record/old$top
  mkdir -p "$mirror" && umask "$mask" || return
  in_mirror='mirror=$1; shift; for name; do printf "%s\0" "$mirror$name"; done'
  [ ! -s "$kept/folders.list" ] || xargs -0 sh -c "$in_mirror" sh "$mirror" <"$kept/folders.list" |
    xargs -0 sh -c 'mkdir -p "$@" && chmod =rwx "$@"' sh
  xargs -0 sh -c "$in_mirror" sh . <"$kept/files.list" | old_git checkout-index -z --stdin --prefix="$mirror/"
  cat "$kept/folders.list" "$kept/files.list" | xargs -0 sh -c "$in_mirror" sh "$mirror" | describe G -prune >>"$record/recalled"
}
