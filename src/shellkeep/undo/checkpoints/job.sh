# What every job starts with. The store stays locked until it ends. No lock is held between jobs: whatever would spoil
# another server's work in progress (a restore, or deleting unused objects) starts a new `epoch`, and a job that finds
# another epoch than it was prepared in ends with 75.
# shellcheck disable=SC2034 # the jobs use these
. ../lock.sh
store=$1 root=$2 stage=$3 tool=$4 expected=$5 nonce=$6 patience=$7 purpose=$8 job=$9
tmp=$store/tmp
export LC_ALL=C
umask 077
cd / || exit  # git and find fail in a folder that the user cannot read, as after sudo -u from /root
command -v git >/dev/null || exit 69
[ -n "$job" ] || job=$(cat)
case $job in *'
#end') ;; *) exit 1 ;; esac

fail() { printf '%s\n' "$1" >&2; exit 1; }
full() { fail 'the disk is full or read-only'; }
# ext4 flushes a file that one redirection both empties and fills, so the busy paths take two.
put() { { : >"$1" && printf '%s\n' "$2" >>"$1"; } || full; }
list() { [ $# = 0 ] || printf '%s\0' "$@"; }
# With no HOME and no GIT_ variables, none of the user's settings apply.
isolated() {
  env -i PATH="$PATH" ${LD_LIBRARY_PATH:+"LD_LIBRARY_PATH=$LD_LIBRARY_PATH"} \
    GIT_DIR="$store" GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 "$@"
}
git() { isolated git "$@"; }
# git, with the present folder as its work tree.
staging() { isolated GIT_INDEX_FILE="$tmp/index" GIT_WORK_TREE="$PWD" git "$@"; }
# Go to a folder of the workspace, unless a symbolic link leads there.
enter() { place=${root%/}${1#.}; cd -P "${place:-/}" 2>/dev/null && [ "$PWD" = "${place:-/}" ]; }
# Print a record for each path that `find` selects with these arguments.
describe() {
  case $tool in
    find) find "$@" -printf '%M|%U:%G|%s|%i|%T@|%C@|%p//\n' ;;
    stat) find "$@" -exec stat -c '%A|%u:%g|%s|%i|%Y|%Z %z|%n//' {} + | cat ;;
    bsd) find "$@" -exec stat -f '%Sp|%u:%g|%z|%i|%Fm|%Fc|%N//' {} + | cat ;;
  esac
}
checkpoints() {
  refs=''
  for ref in "$store"/refs/checkpoints/*; do [ ! -s "$ref" ] || refs="$refs ${ref##*/}"; done
}
collect() {
  : >"$store/epoch"
  rm -rf "$store"/refs/checkpoints/*.lock "$store"/fast_import_crash_* "$store"/objects/pack/* "$tmp"/link.*
  git prune --expire=now
}

[ -s "$store/HEAD" ] || mkdir -p "$tmp" "$store/objects" "$store/refs/checkpoints" || exit
lock "$store" "$patience" "$purpose" || { [ $? = 1 ] || exit 1; lock_holder; exit 73; }
trap unlock EXIT
if [ ! -s "$store/HEAD" ]; then
  { printf '%s\n' '[core]' 'bare = true' 'fsync = none' 'protectNTFS = false' 'protectHFS = false' \
    '[fastimport]' 'unpackLimit = 1000000' >"$store/config" &&
    printf '%s\n' "$root" >"$store/workspace" && echo 'ref: refs/heads/none' >"$store/HEAD"; } || full
fi
epoch=''
[ ! -s "$store/epoch" ] || read -r epoch <"$store/epoch"
[ -z "$expected" ] || [ "$expected" = "$epoch" ] || exit 75
# What came before this mark, such as a shell's warning or a lost race for the lock, is no error of the job's.
printf '\0' >&2
