# What the scripts that look at a target have in common. It takes the folder where the command starts from $1.
start=${1:-$PWD}; shift
export late='shellkeep: cut short'
# shellcheck disable=SC2034
absolute() {
  case $1 in /*) path=$1;; \~ | \~/*) path=$HOME${1#?};; *) path=$start/$1;; esac
}
# Calls $1 with each existing match of the glob $2. An empty IFS lets the glob expand without being split.
each_match() {
  case $2 in /*) base='' glob=$2;; \~/*) base=$HOME glob=${2#?};; *) base=$start/ glob=$2;; esac
  IFS=
  for match in "$base"$glob; do
    if [ -e "$match" ] || [ -L "$match" ]; then "$1" "$match"; fi
  done
  unset IFS
}
# Runs a program for at most $1 seconds. Every child is waited for, so a container with no init gets no zombie.
limited() {
  sleep "$1" >/dev/null & timer=$!; shift
  (trap 'kill -9 "$job"; wait; exit' TERM; "$@" & job=$!; wait "$job"; code=$?; kill -9 "$timer"; exit "$code") \
    2>/dev/null & runner=$!
  if wait "$timer" 2>/dev/null; then kill "$runner"; echo "$late" >&2; fi
  wait "$runner"
}
# git, with nothing that a repository's configuration could make it start but filters, and leaving the index alone.
safe_git() {
  GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0 LC_ALL=C \
    git --no-pager -c core.fsmonitor= -c core.hooksPath=/dev/null "$@" 2>/dev/null
}
