# The real paths of what git could discard in the repository around the folder $1. Then come a reach and revisions.
. ./git_state.sh
case $1 in \~ | \~/*) folder=$HOME${1#?} ;; *) folder=$1 ;; esac
reach=$2
shift 2
cd "$folder" 2>/dev/null && top=$(own_git rev-parse --show-toplevel) && cd "$top" || exit 0
printf '%s\0' "$top"
if reaches_ignored "$reach"; then dirty --directory --exclude-standard && dirty --directory
else endangered "$@" && dirty --directory --exclude-standard; fi
