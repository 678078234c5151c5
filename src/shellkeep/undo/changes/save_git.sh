# The part of save.sh for git. What is clean in the work tree needs no copy, since the index names its content.
# shellcheck disable=SC2015,SC2034,SC2154 # shared with save.sh
# repository FOLDER REACH REVISION..., as gate/git_work.py tells them.
repository() { save_repository "$@" || [ "$2" = refs ] || echo 'repository|//'; }
save_repository() {
  absolute "$1"
  ! forks "$path/" || gap unknown "$path"
  cd "$path" 2>/dev/null || return
  places=$(own_git rev-parse --absolute-git-dir --show-toplevel)
  own=${places%%
*} top=${places#*
}
  case $seen in *"<$own>"*) return 0 ;; esac
  case $own/ in "$confined"/?*) ;; *) return 1 ;; esac
  [ -d "$own" ] && [ -d "$top" ] && cd "$top" || return
  seen="$seen<$own>" git_folder=$own kept=$record/git/$((repositories += 1))
  { mkdir -p "$kept" && printf '%s\n' "$git_folder" "$top" >"$kept/places" && refs >"$kept/refs.list" &&
    { [ ! -f "$git_folder/index" ] || ln "$git_folder/index" "$kept/index" || cp "$git_folder/index" "$kept/index"; }
  } 2>/dev/null || { gap failed "$git_folder"; rm -rf "$kept"; return; }
  printf 'repository|%s//\n' "$top"
  [ "$2" != refs ] || return 0
  tell=''
  if [ "$2" != state ] && [ "$top" != "$git_folder" ]; then
    reaches_ignored "$2" && reach=ignored || reach=files
    shift 2
    touching L ''
    # With ignored files, the others come first: the limit of all copies may not have room for both.
    if [ "$reach" = ignored ]; then dirty --directory --exclude-standard; else endangered "$@"; fi | each_listed "$top"
    [ "$reach" = ignored ] && set -- || set -- --exclude-standard
    { dirty --directory "$@" >"$kept/roots.list" && dirty --directory >"$kept/all.list" &&
      lettered x <"$kept/all.list" >"$kept/dirty.list"; } 2>/dev/null || gap failed "$top"
    each_listed "$top" <"$kept/roots.list"
  fi
  touching C ''
  for name in config rebase-merge rebase-apply sequencer MERGE_HEAD MERGE_MSG MERGE_MODE CHERRY_PICK_HEAD REVERT_HEAD; do
    root "$git_folder/$name"
  done
  # A submodule's settings say where its work tree is.
  [ ! -d "$git_folder/modules" ] ||
    find "$git_folder/modules" -name objects -prune -o -name config -type f -print0 2>/dev/null | each_listed ''
}
# submodules FOLDER PATTERN...: `git rm` deletes one whole, and the index knows none of its files.
submodules() {
  absolute "$1"
  shift
  touching L ''
  (cd "$path" 2>/dev/null && own_git ls-files -s -z -- "$@") | tr '\0\n' '\n\1' |
    LC_ALL=C sed -n 's/^160000 [0-9a-f]* [0-3].//p' | tr '\n\1' '\0\n' | each_listed "$path"
}
