# Saves what a call may change, in a new folder `record`. The caller sets the facts (see saving.py), then calls
# `begin`, `touching` and `names` for each path, and `save`. A path that is to be saved is a root, of one class:
# L is unlinked, so a hard link will do. C is replaced and W written in place, and both are copied. Of M only the mode
# and owner change. A capital takes all below the path too.
# shellcheck disable=SC2015,SC2016,SC2034,SC2154 # `a && b || c` is meant; awk's text is not the shell's; the caller sets the facts
gap() { printf 'gap|%s|%s//\n' "$1" "$2"; }
give_up() { gap "$1" ''; cd / && erase "$record"; exit 0; }
begin() {
  trap '' XFSZ
  mask=$(umask)
  umask 077
  folder='' last='' seen='' repositories=0
  { cd -P "$store" && { [ ! -e "$id" ] || erase "$id"; } && mkdir "$id" "$id/flags"; } 2>/dev/null ||
    { gap disk ''; exit 0; }
  store=$PWD record=$PWD/$id
  probe "$record" || give_up failed
}

absolute() { case $1 in /*) path=$1 ;; \~ | \~/*) path=$home${1#?} ;; *) path=$start/$1 ;; esac; }
# Calls $1 with what the shell makes of $2, which is p and a path, or g and a glob.
each() {
  case $2 in p*) absolute "${2#?}"; "$1" "$path"; return ;; esac
  case $2 in g/*) base='' glob=${2#g} ;; g\~/*) base=$home glob=${2#??} ;; *) base=$start/ glob=${2#g} ;; esac
  IFS=
  # shellcheck disable=SC2086 # to be expanded
  set -- "$1" "$base"$glob
  unset IFS
  for match; do [ "$match" = "$1" ] || "$1" "$match"; done
}
# Calls `root` with each name on stdin, as from the folder $1.
each_listed() {
  xargs -0 printf '%s//\n' | while IFS= read -r name; do
    while [ "${name%//}" = "$name" ] && IFS= read -r more; do name="$name
$more"; done
    case $name in //) ;; /*) root "${name%//}" ;; *) root "$1/${name%//}" ;; esac
  done
}
# Sets `path` to where $1 really is, or to the first folder on its way that is not there. `$follows` a last link.
locate() {
  path=$1 through=$follows cut='' hops=0
  while :; do
    case $path in */ | */. | */..)
      if cd -P "$path" 2>/dev/null; then path=$PWD; [ "$path" = / ] && return || continue; fi
      case $path in */..) gap unknown "$1" ;; esac
      path=${path%/*} through=yes; continue ;;
    esac
    if [ "${path%/*}/" != "$folder" ]; then
      cd -P "${path%/*}/" 2>/dev/null || { path=${path%/*} through=yes cut=yes; continue; }
      folder=${path%/*}/ real=${PWD%/}
      [ -w . ] && open=yes || open=''
    fi
    path=$real/${path##*/}
    [ -n "$through" ] && [ -L "$path" ] && [ $((hops += 1)) -lt 40 ] || return 0
    link=$(readlink "$path"; echo .); link=${link%??}
    case $link in /*) path=$link ;; *) path=$real/$link ;; esac
  done
}
# `cd link/..` leads back to where the link is, and any other `link/..` to the folder above its target. Enters the former.
# shellcheck disable=SC3013 # every sh that we run in has -ef
forks() { case $1 in */../*) cd -L "${1%/../*}/.." 2>/dev/null && [ ! . -ef "${1%/../*}/.." ] ;; *) false ;; esac; }
root() {
  if forks "$1"; then gap unknown "$1"; root "$PWD/${1##*/../}"; fi
  # `cp -a` writes a file through a link, and puts a link in its place. `chown -R` changes the link itself.
  [ "$follows" != both ] || [ ! -L "$1" ] || (case $class in M) touching M '' ;; *) touching C '' ;; esac; root "$1")
  # BusyBox drops a last slash, and so removes the link.
  case $class$1 in [LlCc]*[!/]/) [ ! -L "${1%/}" ] || root "${1%/}" ;; esac
  locate "$1"
  case $path/ in
    /proc/* | /sys/* | /dev/[!s]* | /dev/s[!h]*) gap special "$path"; return ;;
    "$confined"/* | //) ;;
    *) gap sandbox "$path"; return ;;
  esac
  case $1 in */../*) ;; "$bound"/*) case $path/ in "$bound"/*) ;; *) gap out "$1" ;; esac ;; esac
  if [ -z "$cut" ] && { [ -e "$path" ] || [ -L "$path" ]; }; then own=$class; else own=C; fi
  # A later part may put a tree in the place of a link.
  [ ! -L "$path" ] || case $own in l) own=L ;; c) own=C ;; esac
  case $own in [LCW]) case $store/ in "${path%/}"/*) gap store "$path"; return ;; esac ;; esac
  case $class in [LlCc]) [ -n "$open" ] || gap unwritable "$path" ;; esac
  [ "$own$path" != "$last" ] || return 0
  last=$own$path
  if [ -z "$tell" ]; then :
  elif [ -e "$path" ] && [ ! -L "$path" ]; then printf 'root|%s//\n' "$path"
  else printf 'name|%s//\n' "$path"; fi
  case $own in [LCWM]) depth=deep ;; *) depth=flat ;; esac
  printf '%s\0' "$path" >>"$record/roots.$depth.$own" || gap disk ''
  [ -z "$prunes" ] || folders_above "$path"
}
# They may become empty, and `find -empty` then deletes what it does not list now.
folders_above() {
  while set -- "${1%/*}"; do
    case $1 in "$confined"/* | "${confined:-/}") ;; *) return 0 ;; esac
    printf '%s\0' "$1" >>"$record/roots.flat.w" || gap disk ''
  done
}

# touching CLASS FOLLOWS, for the calls that come after it.
touching() { class=$1 follows=$2; }
names() { for wanted; do each root "$wanted"; done; }
# into DESTINATION KEEPS_LINK SOURCE...: a folder gets the last name of each source.
into() {
  destination=$1 keeps_link=$2
  shift 2
  each vacated "$destination"
  for source; do each into_one "$destination"; done
}
# If an earlier part removes the folder, the source takes its name.
vacated() {
  [ -d "$1" ] && { [ -s "$record/roots.flat.l" ] || [ -s "$record/roots.flat.c" ]; } || return 0
  locate "$1"
  ! cat "$record"/roots.flat.[lc] | tr '\0' '\n' | LC_ALL=C grep -qxF -e "$path" || root "$1"
}
into_one() {
  [ -d "$1" ] && { [ -z "$keeps_link" ] || [ ! -L "$1" ]; } || { root "$1"; return; }
  inside=$1
  each source_name "$source"
}
source_name() { name=${1%"${1##*[!/]}"}; root "$inside/${name##*/}"; }
# A tree that is copied may bring a repository: in itself, or through a link to a folder outside it, which cp may follow.
copied() (
  cd -P "$1" 2>/dev/null || exit 0
  [ -z "$(top=$PWD find . -name '.[Gg][Ii][Tt]' -print -prune -o -type l -exec sh -c '
    for link; do cd -P "$top/$link" && case $PWD/ in "$top"/*) ;; *) echo out ;; esac; done; :' sh {} + 2>/dev/null)" ] ||
    echo 'guarded|//'
)
found() { absolute "$1"; shift; (cd "$path" && find "$@") 2>/dev/null | each_listed "$path"; }

link() { open_batch "$1" "$2" && shift 2 && cp -al "$@" "$to/" 2>/dev/null || unlinkable=yes; }
keep() {
  [ -z "$unlinkable" ] || return 0
  copy "$@" || gap failed "$2/${3#./}"
}
# Decides how each path is saved, writes that to `before`, and prints the shell text that does it.
plan() {
  { printf '%s\n' "$probed"; describe_roots; } | record=$record seen=$seen awk -v links="$1" -v doubt="$doubt" -v most="$file_bytes" -v limit="$limit_kb" -v room="$room" \
    "$common_awk"'
    function gap(reason, path) { if (gaps[reason]++ < 6) notes = notes "gap " reason " " quoted(path) "\n" }
    function is_seen(path) {
      while (!index(ENVIRON["seen"], "<" parent(path) ">")) if ((path = parent(path)) !~ /\/modules(\/|$)/) return 0
      return 1
    }
    function device(field) { return substr(field[5], 1, index(field[5], ":")) }
    count > 250000 { exit }
    /^E/ { whole = 1; next }
    /^X/ { unsound = 1; next }
    { split($0, field, "|") }
    /^S/ { here = device(field); clock = $0; next }
    { if ((n = number(path = path_in($0))) in line) classes[n] = classes[n] field[1]; else line[n] = $0 }
    /^L\|d/ && device(field) == here { tree[path] }
    /^[Ll]\|-/ && field[4] + 0 <= most + 0 { linked_kb += weight(field[4]) }
    END {
      if (!whole || unsound) { print "give_up " (count > 250000 ? "many" : "failed"); exit }
      out = ENVIRON["record"] "/before"; print clock >out
      links = links && room > 0 && linked_kb <= limit + 0 && !(doubt && linked_kb < 32768 && linked_kb < room + 0)
      for (n = 1; n <= count; n++) {
        path = path_in(line[n]); split(line[n], field, "|"); ways = field[1] (n in classes ? classes[n] : ""); type = substr(field[2], 1, 1)
        kb = type == "-" ? weight(field[4]) : 0; how = "U"
        linkable = links && device(field) == here
        if (index(name = tolower(path), "/.git")) {
          if (name ~ /\/\.git(\/.*)?\/(hooks|config[^\/]*|commondir)$/)
            if (ways != "C" || !is_seen(path)) guarded = 1  # not if only saved for git
          if (name ~ /\/\.git$/) guarded = 1
        }
        if (type == "-" && field[6] > 1 && ways ~ /[WwMm]/) guarded = 1
        if (ways ~ /[LlCcMm]/ && !is_mine(field)) gap("owner", path)
        if (type == "d") {
          how = "M"
          if (is_closed(field) && ways ~ /[LCWM]/) gap("unreadable", path)
          if (field[2] !~ /^drwx/) shut = 1
        }
        else if (ways !~ /[LlCcWw]/) how = "M"
        else if (type != "-" && type != "l") gap("special", path)
        else if (most < 0) gap("unwanted", path)
        else if (field[4] + 0 > most + 0) gap("large", path)
        else if (!may(field, 1)) gap("unreadable", path)
        else if (used + kb > limit + 0) gap("limit", path)
        else if (linkable && ways !~ /[CcWw]/) { how = "L"; used += kb }
        else if (copied + kb >= room + 0) gap("disk", path)
        else { how = "C"; used += kb; copied += kb; to_copy[++copies] = path; is_link[copies] = type == "l" }
        if (ways ~ /[Ww]/ && type == "-" && !may(field, 2) && !is_mine(field)) gap("unwritable", path)
        if (ways ~ /W/ && type == "l") gap("out", path)
        # A tree is linked whole, and then loses what is not to be saved that way.
        in_tree = linkable && ways ~ /L/
        if ((in_tree || how == "L") && !(parent(path) in tree)) to_link[++linked] = path
        if (in_tree && type != "d" && how != "L") to_drop[++dropped] = path
        print how substr(line[n], 2) >out
      }
      print "E//" >out
      if (close(out)) { print "give_up disk"; exit }
      if (!ENVIRON["dry"]) {
        for (n = 1; n <= linked; n++) batch("link old", to_link[n])
        end_batches()
        if (shut) print "unseal \"$record/old\""
        for (n = 1; n <= dropped; n++) batch("drop old", to_drop[n])
        end_batches()
        for (n = 1; n <= copies; n++) {
          batch("keep old", path = to_copy[n])
          if (copies <= 100) { written[parent(path)]; if (!is_link[n]) written[path] }
        }
        end_batches()
        for (path in written) to_flush = to_flush " " quoted(ENVIRON["record"] "/old" path)
        print "set --" to_flush
      }
      print "copies=" copies + 0 " guarded=" guarded + 0 "\n[ -n \"$unlinkable\" ] || {\n" notes ":; }"
    }'
}
# Ends by printing where the record is, unless it is `dry` or nothing could be saved.
save() {
  export LC_ALL=C dry
  unlinkable=''
  measure_room
  steps=$(plan 1) || give_up failed
  eval "$steps"
  # Another mount, another user's file, or a file system with no links.
  if [ -n "$unlinkable" ]; then
    erase "$record/old"
    unlinkable=''
    steps=$(plan 0) || give_up failed
    eval "$steps"
  fi
  [ "$guarded" = 0 ] || echo 'guarded|//'
  cd "$record" || exit
  [ -z "$dry" ] || { cd / && erase "$record"; echo 'surveyed|//'; exit; }
  { printf 'tool=%s mask=%s\n%s\n' "$tool" "$mask" "$sealing" >seal; } 2>/dev/null || give_up disk
  if [ -z "$durable" ]; then :
  elif [ "$copies" -gt 100 ]; then sync -f . || sync
  else sync "$@" "$store" . before seal; fi 2>/dev/null
  printf 'saved|%s//\n' "$record"
}
