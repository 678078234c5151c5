# Makes what the mounts need, and tells for each `role:path` what is there now, and its real path.
# It tells nothing if the sandbox's folder is gone. That also holds the `ignore` list for git.
# shellcheck disable=SC2015,SC2209 # any failure means no room; kinds are words
. ./start.sh
folder=$1 workspace=$2 ignore=$3; shift 3
[ -O "$folder" ] && [ ! -L "$folder" ] && [ -s "$folder/filter-alone" ] || exit 0
touch "$folder"
if [ -n "$ignore" ]; then
  own=$(cd / && git config --path core.excludesFile 2>/dev/null) || own=${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore
  case $own in "$workspace"/*) own=/dev/null ;; esac
  printf '%s\n%s\n' "$(cat "$own" 2>/dev/null)" "$ignore" >"$folder/ignore" || no_room "$folder"
fi
is_real() { cd -P "$1" 2>/dev/null && [ "$PWD" = "$1" ]; }
for item do
  path=${item#*:}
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
  while [ ! -e "${above:-/}" ]; do above=${above%/*}; done
  if [ "$above" != "$path" ]; then
    if [ -d "${above:-/}" ] && [ ! -x "${above:-/}" ]; then kind=closed path=$above; else kind=missing; fi
  elif [ ! -d "$path" ]; then kind=file
  elif [ -x "$path" ]; then kind=folder
  else kind=closed
  fi
  if [ "$kind" = missing ]; then :
  elif [ -L "$path" ]; then path=$(readlink -f "$path")
  elif cd -P "${path%/*}/" 2>/dev/null; then path=${PWD%/}/${path##*/}
  fi
  printf '%s\0' "$kind:$path"
done
