# Prunes folders unused for a day. Then the real hidden paths, and the git folders and pointers in the workspace.
# shellcheck disable=SC2016,SC2062 # find's sh expands its own variables; the glob names files
. ./start.sh
. ./remove.sh
workspace=$1; shift
for folder in /tmp/shellkeep-sandbox-1.*; do
  [ -n "$(find "$folder" -maxdepth 0 -mtime +0 2>/dev/null)" ] || continue
  printf '%s\n' "$folder" | grep -qsFf - /proc/[0-9]*/cmdline || remove "$folder"
done
for hidden do
  absolute "$hidden"
  # A folder that is made later could not be covered any more.
  case $path in *.toml) ;; *) [ -e "$path" ] || (umask 077; mkdir -p "$path") 2>/dev/null ;; esac
  printf 'hidden:%s\0' "$(realpath -m "$path" 2>/dev/null || readlink -f "$path" || printf %s "$path")"
done
[ -z "$workspace" ] || find "$workspace" -type f \
  \( -name .git -o -path '*/.git/*' \( -name commondir -o -name config.worktree \) -o -name HEAD \) \
  -exec /bin/sh -c 'for file do case $file in
    */HEAD) [ ! -d "${file%/*}/objects" ] || [ ! -d "${file%/*}/refs" ] || printf "git:%s\0" "${file%/*}" ;;
    *) printf "frozen:%s\0" "$file" ;;
  esac; done' sh {} + 2>/dev/null
exit 0
