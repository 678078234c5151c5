# Looking at a change's paths as they are now, and putting them back. undoing.py and applying.py write the calls.
# shellcheck disable=SC2015,SC2034,SC2154 # `a && b || c` is meant; the calls share `stage` and `failed`
. ./listing.sh
export LC_ALL=C
umask 077
look() { [ $# = 0 ] || list "$@" | describe N -prune; }
look_inside() { [ $# = 0 ] || list "$@" | describe N '-mindepth 1 -maxdepth 1'; }
# The packs of the record $1 become copies like any other. Each appears whole or not at all.
unpack() {
  for pack in "$1"/packs/*/tar; do
    [ -f "$pack" ] && at=$(cat "${pack%tar}at") || continue
    at=$1/new${at%/} && tree=$pack.$$/${at##*/}
    mkdir -p "$tree" "${at%/*}" && (cd "$tree" && TAR_OPTIONS='' tar -xmf -) <"$pack" &&
      { unseal "$tree"; mv "$tree" "${at%/*}/"; } && rm -f "$pack"
    erase "$pack.$$"
  done
} >/dev/null 2>&1
# For each pair of a copy and a path: y if they hold the same, n if not, and ? if there is no such copy.
alike() {
  while [ $# -gt 0 ]; do
    if [ -L "$1" ]; then [ -L "$2" ] && [ "$(readlink "$1"; echo .)" = "$(readlink "$2"; echo .)" ]
    elif [ -f "$1" ]; then [ -n "$2" ] && [ ! -L "$2" ] && [ -f "$2" ] && cmp -s "$1" "$2"
    else printf '?'; shift 2; continue; fi && printf y || printf n
    shift 2
  done
}
# Each file's content or link's target, at most $1 bytes of it, and then the mark $2. One that is not there has a 0 first.
contents() {
  most=$1 mark=$2
  shift 2
  for file; do
    if [ -L "$file" ]; then printf 1; readlink "$file"
    elif [ -f "$file" ] && [ -r "$file" ]; then printf 1; head -c "$most" "$file"
    else printf 0; fi
    printf %s "$mark"
  done
}
# lay_out KIND BLOB COPY...: what a workspace's checkpoints kept goes where a record's own copies lie.
lay_out() {
  while [ $# -gt 0 ]; do
    # A copy that git made from its index has been through the repository's filters, and may have other line ends.
    case $1$3 in -"${2%/blobs/*}"/old/*) [ ! -f "$3" ] || cmp -s "$2" "$3" || rm -f "$3" || exit ;; esac
    if [ ! -e "$3" ] && [ ! -L "$3" ]; then
      [ -d "${3%/*}" ] || mkdir -p "${3%/*}"
      if [ "$1" = l ]; then link=$(cat "$2"; echo .) && ln -s -- "${link%.}" "$3"; else ln "$2" "$3" || cp "$2" "$3"; fi || exit
    fi
    shift 3
  done
}

# The last look before the first change. Our own hard links alter the rest of a record.
unchanged() {
  planned=$1; shift
  [ "$(look "$@" | sed 's/^N|[^|]*|[^|]*|\([^|]*|[^|]*|\)[^|]*|\([^|]*|\)[^|]*|/\1\2/')" = "$planned" ] || exit 75
  trap '' HUP INT TERM PIPE XFSZ
  failed=''
}
within() { enter "$1" && shift && "$@"; }
# New files are made whole in a stage beside their places, and then take them by a rename.
open_stage() { enter "$1" && { [ ! -e "$stage" ] || rm -rf "$stage"; } && mkdir "$stage" && cd "$stage" || return; }
close_stage() {
  [ "$1" = 0 ] || failed=yes
  ! enter "$2" || rmdir "$stage" 2>/dev/null || rm -rf "$stage"
}
share() { cp -al "$@" 2>/dev/null || cp -a "$@"; }
own() { chown -h "$@" 2>/dev/null || { group=${1#*:}; shift; chgrp -h "$group" "$@"; } || :; }
set_mode() { mode=$1; shift; for name; do [ ! -L "$name" ] || return; done; chmod "$mode" "$@"; }
# rewrite NAME CONTENT, in place. It is cut to size last, so its blocks are never given up.
rewrite() {
  [ -f "$1" ] && [ ! -L "$1" ] && { [ -w "$1" ] || chmod u+w "$1"; } && size=$(wc -c <"$2") &&
    cat "$2" 1<>"$1" && dd if=/dev/null of="$1" bs=1 seek="$((size))" 2>/dev/null || printf 'F%s//\n' "${PWD%/}${1#.}"
}
