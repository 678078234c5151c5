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
# Whether the reach $1 takes in ignored files. Edits that git is told to overlook count as edits.
reaches_ignored() {
  [ "$1" = exposed ] || { [ "$1" = ignored ]; return; }
  { own_git ls-files --modified && own_git diff-index --cached --name-only HEAD -- || echo git
    own_git ls-files -v | LC_ALL=C grep -v '^H'
  } | LC_ALL=C grep -qiE 'git|ignore|exclude'
}
# The ignored paths that git would overwrite unasked: those that one of the words $@, taken as a revision, tracks, or
# that one of the newest 3,000 commits added or deleted. awk cannot read NULs, so newlines stand in for them.
# shellcheck disable=SC2016 # awk's text is not the shell's
endangered() {
  { own_git ls-files -z --others --ignored --exclude-standard --directory
    printf '/\0'
    own_git rev-list --all --reflog --max-count=3000 |
      own_git diff-tree --stdin --no-commit-id -r -c --root -z --name-only --no-renames --diff-filter=AD
    for word; do own_git diff-tree -r -z --name-only --no-renames --diff-filter=A HEAD "$word^{tree}" --; done
  } | tr '\0\n' '\n\1' | awk '
    function up(path) { return sub(/\/[^\/]*$/, "", path) ? path : "" }
    $0 == "/" { history = 1; next }
    !history { sub(/\/$/, ""); ignored[$0]; for (path = up($0); path != ""; path = up(path)) holders[path]; next }
    !seen[$0]++ { for (path = $0; path != "" && !(path in ignored);) path = up(path); if (path != "" || $0 in holders) print }
  ' | tr '\n\1' '\0\n'
}
