"""The scripts that run outside a sandbox to set it up and clear it away. Their output is NUL-separated.

A sandbox has one private folder in the real /tmp, which no sandbox sees. It holds `tmp`, the seccomp `filter`,
the `ignore` list for git, and the name of the `workspace`.
"""

FOLDER_PREFIX = "shellkeep-sandbox-1."

# The user's PATH may lead into the workspace, where the sandbox can plant a program.
_START = r"""
given_path=$PATH PATH=/usr/bin:/bin:/usr/sbin:/sbin:/run/current-system/sw/bin
unset CDPATH
absolute() {
  case $1 in /*) path=$1 ;; '~' | '~/'*) path=$HOME${1#?} ;; *) path=$PWD/$1 ;; esac
}
"""

# An empty .git is the stand-in that kept a sandbox from making one. Removing it would free another sandbox's mount.
_REMOVE = rf"""
remove() {{
  [ -d "$1" ] && [ -O "$1" ] && [ ! -L "$1" ] || return 0
  used=$(cat "$1/workspace")
  rm -rf "$1" || {{ chmod -R u+rwX "$1"; rm -rf "$1"; }}
  for other in /tmp/{FOLDER_PREFIX}*/workspace; do
    [ ! -f "$other" ] || [ "$(cat "$other")" != "$used" ] || return 0
  done
  [ -z "$used" ] || rmdir "$used/.git"
  return 0
}} 2>/dev/null
"""

IDENTIFY = rf"""{_START}
real() {{ absolute "$1"; [ -n "$1" ] && (cd -P "$path" 2>/dev/null && printf %s "$PWD"); printf '\0'; }}
printf '%s\0' "$(uname -s)" "$(uname -m)" "$(id -u)" "$(PATH=$given_path; command -v bwrap)"
real "$HOME"
real /tmp
real "$1"
"""
"""System, processor, user id, bwrap, home, /tmp and the workspace $1."""

SURVEY = rf"""{_START}{_REMOVE}
workspace=$1; shift
for folder in /tmp/{FOLDER_PREFIX}*; do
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
    */HEAD) [ ! -d "${{file%/*}}/objects" ] || [ ! -d "${{file%/*}}/refs" ] || printf "git:%s\0" "${{file%/*}}" ;;
    *) printf "frozen:%s\0" "$file" ;;
  esac; done' sh {{}} + 2>/dev/null
exit 0
"""
"""Prunes folders unused for a day. Then the real hidden paths, and the git folders and pointers in the workspace."""

SCAN_WORKSPACE = rf"""{_START}
workspace=$1; shift
find "$workspace" -type d ! -perm -500 -exec printf '%s/\0' {{}} + \
  -o \( -type f -o -type l \) "$@" -exec printf '%s\0' {{}} + 2>/dev/null
[ $? -le 1 ]
"""
"""Possible credential files, and with a final slash the closed folders, in which some could go unseen."""

SCAN_ELSEWHERE = rf"""{_START}
workspace=$1 beside=${{1%/*}}; shift
case $beside in '' | /tmp | "$HOME") beside=/nonexistent ;; esac
home=${{HOME:-/nonexistent}}
find -H "$home"/.[!.]* "$home"/.config/* "$home"/* /etc /home /srv /opt /var/www /var/backups "$beside" -maxdepth 4 \
  -type d \( -path "$workspace" -o -name .cache -o -name node_modules -o -name .git \) \
  -prune -o \( -type f -o -type l \) "$@" -print0 2>/dev/null
[ $? -le 1 ]
"""

PREPARE = rf"""{_START}
folder=$1 filter=$2 workspace=$3 ignore=$4; shift 4
mkdir -m 700 "$folder" 2>/dev/null
[ -O "$folder" ] && [ ! -L "$folder" ] || {{ echo "cannot make a private folder in /tmp" >&2; exit 1; }}
if [ ! -s "$folder/filter" ]; then
  mkdir -p "$folder/tmp" && printf %s "$workspace" >"$folder/workspace" && printf "$filter" >"$folder/filter" || exit
fi
touch "$folder"
if [ -n "$ignore" ]; then
  own=$(cd / && git config --path core.excludesFile 2>/dev/null) || own=${{XDG_CONFIG_HOME:-$HOME/.config}}/git/ignore
  case $own in "$workspace"/*) own=/dev/null ;; esac
  printf '%s\n%s\n' "$(cat "$own" 2>/dev/null)" "$ignore" >"$folder/ignore" || exit
fi
is_real() {{ cd -P "$1" 2>/dev/null && [ "$PWD" = "$1" ]; }}
for item do
  path=${{item#*:}}
  case $item in
    tmp:*) [ -L "$folder/tmp/$path" ] || mkdir -p "$folder/tmp/$path"; path=$folder/tmp/$path ;;
    git:*)
      [ "$path" != "$workspace/.git" ] || [ -e "$path" ] || ! is_real "$workspace" || mkdir "$path"
      if is_real "$path" && [ -e HEAD ]; then
        [ -e hooks ] || [ -L hooks ] || mkdir hooks
        [ -e config ] || [ -L config ] || true >config
      fi ;;
  esac 2>/dev/null
  above=$path
  while [ ! -e "${{above:-/}}" ]; do above=${{above%/*}}; done
  if [ "$above" != "$path" ]; then
    if [ -d "${{above:-/}}" ] && [ ! -x "${{above:-/}}" ]; then kind=closed path=$above; else kind=missing; fi
  elif [ ! -d "$path" ]; then kind=file
  elif [ -x "$path" ]; then kind=folder
  else kind=closed
  fi
  if [ "$kind" = missing ]; then :
  elif [ -L "$path" ]; then path=$(readlink -f "$path")
  elif cd -P "${{path%/*}}/" 2>/dev/null; then path=${{PWD%/}}/${{path##*/}}
  fi
  printf '%s\0' "$kind:$path"
done
"""
"""Makes what the mounts need, and tells for each `role:path` what is there now, and its real path."""

CLEAR = f'{_START}{_REMOVE}\nremove "$1"'
