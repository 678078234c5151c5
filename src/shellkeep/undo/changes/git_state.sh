# What both ends of a change ask of a git repository.
# git starts nothing that the repository's settings name but filters, which only a look at the work tree runs.
own_git() {
  GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0 \
    git -c core.fsmonitor= -c core.hooksPath=/dev/null "$@" 2>/dev/null
}
# Each name on stdin as a record, after the letter $1.
lettered() { xargs -0 printf "$1%s//\\n"; }
# A record for each ref, for HEAD, and for each entry of the stash.
refs() {
  refs=$(own_git for-each-ref --format='%(if)%(symref)%(then)%(else)r%(refname) %(objectname)%(end)//') &&
    head=$(own_git symbolic-ref -q HEAD || own_git rev-parse HEAD) && printf '%s\nrHEAD %s//\n' "$refs" "$head" || return
  case $refs in *'rrefs/stash '*) own_git log -g --no-show-signature --format='s%H %gs//' refs/stash -- ;; esac
}
dirty() { own_git ls-files -z --modified --others "$@"; }
