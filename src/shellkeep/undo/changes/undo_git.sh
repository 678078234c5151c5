# Looking at a repository's refs, stash and index, and putting them back. repository.py writes the calls.
. ./git_state.sh
# With an empty work tree, git has no file on which to run a filter.
open_repository() {
  empty=$(mktemp -d) || exit
  trap 'rmdir "$empty"' EXIT
  cd "$empty" || exit
  export GIT_DIR="$1" GIT_WORK_TREE="$empty" GIT_COMMITTER_NAME=Shellkeep GIT_COMMITTER_EMAIL=
}
state() { refs && own_git ls-files -s -z | lettered i; }
# For each worktree, its folder and then the branch that it has checked out.
worktrees() { own_git worktree list --porcelain | sed -n -e 's|^worktree \(.*\)|w\1//|p' -e 's|^branch \(.*\)|b\1//|p'; }
missing() { printf '%s\n' "$@" | own_git cat-file --batch-check | sed -n 's|^\(.*\) missing$|m\1//|p'; }
# set_ref NAME VALUE EXPECTED, where "" is no such ref.
set_ref() {
  case $1:$2 in
    HEAD:refs/*) own_git symbolic-ref -m 'shellkeep undo' HEAD "$2" ;;
    HEAD:*) own_git update-ref -m 'shellkeep undo' --no-deref HEAD "$2" ;;
    *:) own_git update-ref --no-deref -d "$1" "$3" ;;
    *) own_git update-ref -m 'shellkeep undo' --no-deref "$1" "$2" "$3" ;;
  esac || printf 'f%s//\n' "$1"
}
# set_stash DROPPED [COMMIT MESSAGE]...: the top entries go, and others are stacked in their place.
set_stash() {
  while [ "$1" -gt "${dropped:=0}" ]; do
    own_git stash drop -q || { echo 'frefs/stash//'; return; }
    dropped=$((dropped + 1))
  done
  shift
  while [ $# -gt 0 ]; do own_git update-ref --create-reflog -m "$2" refs/stash "$1" || echo 'frefs/stash//'; shift 2; done
}
set_index() { printf '%s\0' "$@" | own_git update-index -z --index-info || echo 'findex//'; }
