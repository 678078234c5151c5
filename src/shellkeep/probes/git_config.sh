# Prints each repository's settings, with those that it includes and those of its submodules, which git enters too.
. ./probing.sh
settings() {
  found=$(safe_git -C "$1" rev-parse --git-path config.worktree --show-toplevel) || [ -n "$found" ] || return
  safe_git -C "$1" config --local --includes -z --list
  extra=${found%%"$newline"*} top=${found#*"$newline"}
  case $extra in /*) ;; *) extra=$1/$extra;; esac
  [ ! -f "$extra" ] || safe_git -C "$1" config --worktree --includes -z --list
  hook=$(cd "$1" && git rev-parse --git-path hooks/post-index-change)
  case $hook in /*) ;; *) hook=$1/$hook;; esac
  [ ! -x "$hook" ] || printf 'hook.post-index-change\n%s\000' "$hook"
  safe_git -C "$top" -c core.quotePath=false ls-files --stage | grep '^160000' | while IFS= read -r entry; do
    name=${entry#*"$tab"}
    case $2/$name in
      ....* | */\"*) printf 'hook.submodule\n%s\000' "$name";;
      *) [ ! -e "$top/$name/.git" ] || settings "$top/$name" "$2.";;
    esac
  done
}
newline='
' tab=$(printf '\t')
for folder do
  absolute "$folder"; settings "$path" ''; printf '#\000'
done
