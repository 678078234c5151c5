# Looks at a record's roots again once the call has ended, and keeps what differs in `steps`: each path's record from
# before, with L, H (only that link will do), C, G (from git's index), M (the content is the same), U (unsaved) or V (moved), and the one from now, with N.
# The record's `seal` calls it, so that whoever comes first can run it: the server, a job, or a shell that has lost its server.
# Prints the summary, or nothing if nothing changed. Given `late`, others may have been at work since the call ended;
# given a file, it ended when that was made.
# shellcheck disable=SC2015,SC2016,SC2154 # `a && b || c` is meant; awk's text is not the shell's; the caller sets the facts
# pack NUMBER FOLDER. To copy a new tree of small files takes as long as it took to make; one archive of it does not.
pack() {
  to=$record/packs/$1
  enter "$2" && mkdir -p "$to" && printf %s/ "$2" >"$to/at" &&
    COPYFILE_DISABLE=1 TAR_OPTIONS='' tar -cf - . >"$to/tar" || unpackable=yes
} 2>/dev/null
compare() {
  describe_roots N | record=$record awk -v packs="$1" -v ended="$ended" -v most="$file_bytes" -v limit="$limit_kb" -v room="$room" "$common_awk"'
    function hidden(path) { if (closures) while (path = parent(path)) if (path in closed) return 1 }
    function same_file() { return was[5] == now[5] && was[4] == now[4] && was[7] "" == now[7] "" }
    # A write within one tick of the clock leaves the times as they were.
    function is_settled() { return was[8] "" == now[8] "" && was[8] + (was[8] ~ /\.0*[1-9]/ ? 0.02 : 2) < clock + 0 }
    function same_content(path, kept) {
      if (substr(was[2], 1, 1) != substr(now[2], 1, 1)) return 0
      if (was[2] ~ /^d/ || (same_file() && (was[1] != "C" || is_settled()))) return 1
      if (was[4] != now[4] || was[1] ~ /[MU]/ || (was[1] == "L" && was[5] == now[5])) return 0
      kept = quoted(mirror path); path = quoted(path)
      return !system(was[2] ~ /^l/ ? "[ \"$(readlink " kept ")\" = \"$(readlink " path ")\" ]" : "cmp -s " kept " " path)
    }
    function same_facts() {
      if (was[1] == "G") return was[2] ~ /^d/ || substr(was[2], 4, 1) == substr(now[2], 4, 1)
      return was[2] == now[2] && was[3] == now[3]
    }
    function step(path) { steps[++changed] = path; implied[parent(path)] }
    function is_packed(top) { return packs && top && !(top in partial) && files[top] > 200 && files[top] * 32 > sizes[top] }
    BEGIN { record = ENVIRON["record"]; mirror = record "/old" }
    count > 500000 { exit }
    /^E/ { ends++; next }
    /^X/ { unsound = 1; next }
    { path = path_in($0); split($0, field, "|") }
    /^S/ { clock = field[8]; next }
    /^G/ { $0 = substr($0, 1, length($0) - length(path) - 2); path = substr(path, length(mirror) + 1); $0 = $0 path "//" }
    { n = number(path) }
    is_closed(field) { closed[path]; closures = 1 }
    /^N/ { new[n] = $0; if (field[2] !~ /^d/) moved_to[field[5] "|" field[4] "|" field[7]] = n; next }
    !(n in old) { old[n] = $0 }
    END {
      if (ends != 2 || unsound) exit 1
      out = record "/steps"; printf "" >out
      for (n = 1; n <= count; n++) if (n in old && !hidden(path = path_in(old[n]))) {
        split(old[n], was, "|"); how = was[2] ~ /^d/ ? "M" : was[1]
        if (stays = (n in new)) split(new[n], now, "|")
        key = was[5] "|" was[4] "|" was[7]
        if (stays && same_content(path)) { how = "M"; settled[n]; if (same_facts()) how = "" }
        else if (how ~ /[LU]/ && was[6] == 1 && key in moved_to) { how = "V"; settled[moved_to[key]] }
        else if (how == "M" || (how == "L" && stays && was[5] == now[5])) how = "U"
        if (how ~ /[LCG]/) used += weight(was[4])
        else if (was[1] ~ /[LCG]/ && was[2] !~ /^d/) needless[path]
        if (how == "L" && (was[6] > 1 || !is_mine(was))) how = "H"
        if (how) { step(path); if (stays) differs[n]; print how substr(old[n], 2) >out }
      }
      for (n = 1; n <= count; n++) if (n in new && (n in differs || !(n in old)) && !hidden(path = path_in(new[n]))) {
        if (!(n in old)) step(path)
        print new[n] >out
        split(new[n], now, "|"); kb = weight(now[4])
        if (ended != "" && now[8] + 0 > ended + 0) late = 1
        top = parent(path) in tops ? tops[parent(path)] : 0
        if (now[2] ~ /^d/) { if (top || !(n in old)) tops[path] = top ? top : n; continue }
        if (n in settled || now[2] !~ /^[-l]/ || now[4] + 0 > most + 0 || used + kb > limit + 0 || kb >= room + 0) partial[top]
        else { used += kb; room -= kb; files[top]++; sizes[top] += kb; to_copy[++copies] = path; top_of[copies] = top }
      }
      for (top in files) if (is_packed(top + 0)) print "pack " top " " quoted(path_in(new[top]))
      for (n = 1; n <= copies; n++) if (!is_packed(top_of[n])) batch("copy new", to_copy[n])
      end_batches()
      if (close(out)) exit 1
      out = record "/summary.new"; printf "" >out
      for (n = 1; n <= changed; n++) if (!((path = steps[n]) in implied)) {
        if (++shown <= 1000) print "path|" path "//" >out
        else if (!((path = parent(path)) in told) && ++folders <= 1000) { told[path]; print "folder|" path "//" >out }
      }
      print "count|" shown + 0 "//\nkb|" used + int(changed / 4) + 32 "//" >out
      if (late) print "late|//" >out
      if (close(out)) exit 1
      print "changed=" changed + 0 "\nrelease() { :"
      if (changed) for (path in needless) batch("drop old", path)
      end_batches()
      print "}"
    }' before recalled -
}
seal() {
  trap '' HUP INT TERM PIPE XFSZ
  export LC_ALL=C
  umask 077
  cd "${0%/*}" || exit 0
  record=$PWD
  lock "$record" 120 'the record of a change' || [ $? = 2 ] || exit
  [ -f seal ] || exit 0
  [ ! -s summary ] || exec cat summary
  ended=${1:+0}
  [ ! -f "${1:-}" ] || ended=$(list "$1" | describe N -prune | cut -d '|' -f 8)
  : >recalled
  for repository in git/*/; do [ ! -d "$repository" ] || (seal_repository "$record/$repository") || exit; done
  measure_room
  # What git changed is listed path by path, so a new folder may hold more than is known.
  [ -f roots.flat.G ] && packs=0 || packs=1
  unpackable=''
  steps=$(compare "$packs") || exit
  eval "$steps"
  if [ -n "$unpackable" ]; then
    cd "$record" && erase packs && steps=$(compare 0) || exit
    eval "$steps"
  fi
  cd "$record" || exit
  for repository in git/*/steps; do [ ! -s "$repository" ] || { changed=1; cat "${repository%steps}summary" >>summary.new; }; done
  [ "$changed" != 0 ] || { cd / && erase "$record"; exit 0; }
  { [ "$ended" != 0 ] || echo 'late|//' >>summary.new; } && mv summary.new summary && cat summary || exit
  release
  cd "$record" || exit 0
  for needless in before roots.*; do [ ! -s "$needless" ] || : >"$needless"; done
  [ ! -d git ] || rm -f git/*/index git/*/*.list
}
