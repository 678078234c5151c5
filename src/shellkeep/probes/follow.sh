# follow PATH: calls `step` with a letter and a path for each step to the file behind it. Only a symlink costs a fork.
# shellcheck disable=SC2154 # this follows probing.sh
follow() {
  path=$1 hops=0
  step m "$path"
  while :; do
    if [ -d "$path" ] && [ ! -L "$path" ]; then
      cd -P "$path" 2>/dev/null && path=$PWD
      cd "$start" 2>/dev/null || :; step d "$path"; return
    fi
    if [ "${path%/*}/" != "$folder" ]; then
      folder=${path%/*}/ real=${path%/*}
      cd -P "$folder" 2>/dev/null && real=${PWD%/}
      cd "$start" 2>/dev/null || :
    fi
    path=$real/${path##*/}
    if [ -L "$path" ] && [ $((hops += 1)) -lt 40 ]; then
      step l "$path"
      link=$(readlink "$path"; echo .); link=${link%??}
      case $link in /*) path=$link;; *) path=$real/$link;; esac
    elif [ -e "$path" ] || [ ! -x "$real/" ] && [ -e "$real/" ]; then step f "$path"; return
    else step n "$path"; return
    fi
  done
}
cd "$start" 2>/dev/null || :; folder=
