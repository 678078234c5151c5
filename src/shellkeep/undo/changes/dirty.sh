# The real paths of what git could discard in the repository around the folder $1. The rest are options of ls-files.
. ./git_state.sh
case $1 in \~ | \~/*) folder=$HOME${1#?} ;; *) folder=$1 ;; esac
shift
cd "$folder" 2>/dev/null && top=$(own_git rev-parse --show-toplevel) && cd "$top" || exit 0
printf '%s\0' "$top"
dirty --directory "$@"
