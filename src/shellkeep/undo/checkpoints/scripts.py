"""The shell side of checkpoints. Each call runs PRELUDE and then one job, with the store locked throughout.

No lock is held between calls, so a server that dies leaves none behind. Instead, whatever would spoil another
server's work in progress (a restore, or deleting unused objects) starts a new `epoch`, and a job that finds another
epoch than it was prepared in ends with STALE.
"""

STALE = 75
NO_GIT = 69
JOB_END = "\n#end"

PROBE = r"""
cd -P "$1" || exit
if find . -maxdepth 0 -printf '' 2>/dev/null; then tool=find
elif stat -c %i . >/dev/null 2>&1; then tool=stat
else tool=bsd; fi
printf '%s %s' "$tool" "$PWD"
"""

PRELUDE = r"""
store=$1 root=$2 stage=$3 tool=$4 expected=$5 nonce=$6 job=$7
tmp=$store/tmp
export LC_ALL=C
umask 077
command -v git >/dev/null || exit 69
[ -n "$job" ] || job=$(cat)
case $job in *'
#end') ;; *) exit 1 ;; esac

fail() { printf '%s\n' "$1" >&2; exit 1; }
full() { fail 'the disk is full or read-only'; }
# ext4 flushes a file that one redirection both empties and fills, so the busy paths take two.
put() { : >"$1" && printf '%s\n' "$2" >>"$1" || full; }
list() { [ $# = 0 ] || printf '%s\0' "$@"; }
# With no HOME and no GIT_ variables, none of the user's settings apply.
isolated() {
  env -i PATH="$PATH" ${LD_LIBRARY_PATH:+"LD_LIBRARY_PATH=$LD_LIBRARY_PATH"} \
    GIT_DIR="$store" GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 "$@"
}
git() { isolated git "$@"; }
# Go to a folder of the workspace, unless a symbolic link leads there.
enter() { place=${root%/}${1#.}; cd -P "${place:-/}" 2>/dev/null && [ "$PWD" = "${place:-/}" ]; }
# Print a record for each path on stdin (depth 0), or for everything directly in them (depth 1).
describe() {
  walk="exec find \"\$@\" -mindepth $1 -maxdepth $1"
  case $tool in
    find) xargs -0 -r sh -c "$walk -printf '%M|%U:%G|%s|%i|%T@|%C@|%p//\\n'" sh ;;
    stat) xargs -0 -r sh -c "$walk -exec stat -c '%A|%u:%g|%s|%i|%Y|%Z %z|%n//' {} +" sh | cat ;;
    bsd) xargs -0 sh -c "$walk -exec stat -f '%Sp|%u:%g|%z|%i|%Fm|%Fc|%N//' {} +" sh | cat ;;
  esac
}
checkpoints() {
  refs=
  for ref in "$store"/refs/checkpoints/*; do [ ! -s "$ref" ] || refs="$refs ${ref##*/}"; done
}
collect() {
  : >"$store/epoch"
  rm -rf "$store"/refs/checkpoints/*.lock "$store"/fast_import_crash_* "$store"/objects/pack/* "$tmp"/link.*
  git prune --expire=now
}

# Without flock: raise a flag, and go on if it is the only one. A flag is a FIFO that its owner holds open, so a
# reader wakes when the owner ends, however it ends.
lock_by_fifo() {
  attempt=0
  while :; do
    attempt=$((attempt + 1))
    flag=$store/flags/$nonce.$attempt
    mkfifo "$tmp/$nonce" && exec 9<>"$tmp/$nonce" && mv "$tmp/$nonce" "$flag" || exit
    rival=
    for other in "$store"/flags/*; do [ "$other" = "$flag" ] || rival=$other; done
    [ -n "$rival" ] || break
    rm -f "$flag"
    exec 9>&-
    # The flag can vanish at any step, and `<>` then leaves a plain file. Only a FIFO may still have an owner.
    if (exec 8<>"$rival" 7<"$rival" 8>&- && ! read -r _ <&7); then rm -f "$rival"
    elif [ -p "$rival" ]; then fail "cannot wait for the lock $rival"; fi
  done
  trap 'rm -f "$flag"' EXIT
}

[ -s "$store/HEAD" ] || mkdir -p "$tmp" "$store/flags" "$store/objects" "$store/refs/checkpoints" || exit
if command -v flock >/dev/null; then exec 9>>"$store/lock"; flock 9 || exit; else lock_by_fifo; fi
if [ ! -s "$store/HEAD" ]; then
  printf '%s\n' '[core]' 'bare = true' 'fsync = none' 'protectNTFS = false' 'protectHFS = false' \
    '[fastimport]' 'unpackLimit = 1000000' >"$store/config" &&
    printf '%s\n' "$root" >"$store/workspace" && echo 'ref: refs/heads/none' >"$store/HEAD" || full
fi
epoch=
[ ! -s "$store/epoch" ] || read -r epoch <"$store/epoch"
[ -z "$expected" ] || [ "$expected" = "$epoch" ] || exit 75
# What came before this mark, such as a shell's warning or a lost race for the lock, is no error of the job's.
printf '\0' >&2
eval "$job"
"""

SCAN = r"""
token= side=a debt= half=
[ ! -s "$tmp/token" ] || read -r token side <"$tmp/token"
[ ! -s "$store/debt" ] || read -r debt <"$store/debt"
[ "$side" = a ] && new=$tmp/b || new=$tmp/a
old=$tmp/$side
# The folders come in two halves, which are walked at the same time.
set_folders() {
  half=$1; shift
  : >"$tmp/token"
  list "$@" >"$tmp/folders.$half" || full
}
# The caller judges the error messages, so those of the two halves must not mix.
walk_half() {
  : >"$new.$1" && : >"$tmp/errors.$1" || exit
  errors=$([ -z "$entered" ] || describe 1 <"$tmp/folders.$1" 2>&1 >>"$new.$1")
  [ -z "$errors" ] || put "$tmp/errors.$1" "$errors"
}
# Straight to the caller: into a file on a full disk, git diff would write nothing and report nothing.
send_half() {
  [ ! -s "$tmp/errors.$1" ] || cat "$tmp/errors.$1" >&2
  printf '\0'
  if [ "$form" = whole ]; then head -c "$limit" "$new.$1" || return
  # GNU diff is the quickest, but BusyBox's is slower than git's.
  elif [ "$tool" = find ] && command -v diff >/dev/null; then diff -a -U0 "$old.$1" "$new.$1"
  else git diff --no-index -a -U0 "$old.$1" "$new.$1"; fi
  [ $? -le 1 ] && : >"$old.$1"
}
# Prints the epoch, the debt, the checkpoints, records of a clock file and the root, and the records in each half of
# the folders. A caller who gives the last scan's token need not set the folders again, and gets deltas.
scan() {
  limit=$2 entered=
  if [ "$token" = "$1" ]; then form=delta; elif [ -n "$half" ]; then form=whole; else exit 75; fi
  : >"$tmp/token"
  [ -n "$epoch" ] || { epoch=$nonce; put "$store/epoch" "$epoch"; }
  put "$tmp/clock" now
  if enter .; then
    entered=yes
    [ ! -e "$stage" ] || rm -rf "$stage"
  elif [ -L "$root" ] || { [ -e "$root" ] && { [ ! -d "$root" ] || [ -x "$root" ]; }; }; then
    fail 'it is no longer a folder, or a symbolic link now leads to it'
  fi
  walk_half 1 & first=$!
  walk_half 2 & second=$!
  checkpoints
  list "$epoch" "$debt" "$refs" "$form"
  list "$tmp/clock" "$root" | describe 0
  cd "$tmp" && wait $first && send_half 1 && wait $second && send_half 2 || { wait; exit 1; }
  put "$tmp/token" "$nonce ${new##*/}"
}
"""

COPY = r"""
take() { printf c && list "$1" >&3 || full; }
# Each argument is a type letter and a path. Prints a letter for each (copied, readable folder, unreadable or gone),
# then the ids of the copies.
copy() {
  enter . || { for item; do printf u; done; return; }
  # A file can vanish or shrink between the test and the read.
  for attempt in 1 2 3 4 5; do
    links=0
    : >"$tmp/outcomes" && : >"$tmp/readable" || exit
    for item; do
      path=${item#?}
      if [ -L "$path" ]; then
        links=$((links + 1))
        if [ "$item" != "l$path" ]; then printf g
        elif readlink -n "$path" >"$tmp/link.$links" && [ -s "$tmp/link.$links" ]; then take "$tmp/link.$links"
        elif [ -L "$path" ]; then full
        else printf g; fi
      elif [ "$item" = "-$path" ] && [ -f "$path" ]; then
        if [ -r "$path" ]; then take "$path"; else printf u; fi
      elif [ "$item" = "d$path" ] && [ -d "$path" ]; then
        if [ -r "$path" ] && [ -x "$path" ]; then printf r; else printf u; fi
      else printf g; fi
    done >>"$tmp/outcomes" 3>>"$tmp/readable"
    ids=$(isolated xargs -0 -r git hash-object -w --no-filters -- <"$tmp/readable") || continue
    read -r outcomes <"$tmp/outcomes"
    [ "${#outcomes}" = $# ] || full
    [ "$links" = 0 ] || list "$tmp"/link.* | xargs -0 rm -f
    printf '%s\n' "$outcomes" "$ids"
    return
  done
  collect 2>/dev/null
  exit 1
}
"""

RESTORE = r"""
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
  trap 'cd /; rm -rf "$stage" ${flag:+"$flag"}' EXIT
  trap 'exit 1' HUP INT TERM PIPE
  mkdir "$stage" && cd "$stage" || exit
}
staging() { isolated GIT_INDEX_FILE="$tmp/index" GIT_WORK_TREE="$stage" git "$@"; }
write_out() { list "$@" | staging update-index -z --index-info && staging checkout-index -a || exit; }
# The last look before the first change. If a path is no longer as it was copied, print what is there and stop.
commit() {
  enter . || exit
  copied=$1; shift
  found=$(list "$@" | describe 0 2>/dev/null; echo .)
  [ "$found" = "$copied." ] || { printf 'busy\0%s' "${found%.}"; exit 0; }
  trap '' HUP INT TERM PIPE
  put "$store/epoch" "$nonce"
}
place() {
  (enter "$1" && from=$stage/$2 && shift 2 && for name; do list "$from/$name"; done |
    xargs -0 sh -c 'exec mv -f "$@" .' sh)
}
"""
