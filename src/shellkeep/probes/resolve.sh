# Prints a letter and a path for each step from a name to the file behind it. Only a symlink costs a fork.
. ./probing.sh
follow() {
  path=$1 hops=0
  printf 'm%s\000' "$path"
  while :; do
    if [ -d "$path" ] && [ ! -L "$path" ]; then
      cd -P "$path" 2>/dev/null && path=$PWD
      cd "$start" 2>/dev/null || :; printf 'd%s\000' "$path"; return
    fi
    if [ "${path%/*}/" != "$folder" ]; then
      folder=${path%/*}/ real=${path%/*}
      cd -P "$folder" 2>/dev/null && real=${PWD%/}
      cd "$start" 2>/dev/null || :
    fi
    path=$real/${path##*/}
    if [ -L "$path" ] && [ $((hops += 1)) -lt 40 ]; then
      printf 'l%s\000' "$path"
      link=$(readlink "$path"; echo .); link=${link%??}
      case $link in /*) path=$link;; *) path=$real/$link;; esac
    elif [ -e "$path" ] || [ ! -x "$real/" ] && [ -e "$real/" ]; then printf 'f%s\000' "$path"; return
    else printf 'n%s\000' "$path"; return
    fi
  done
}
hidden() { printf 'h%s\000' "$1"; }
cd "$start" 2>/dev/null || :; folder=
for wanted do
  printf '#\000'
  case $wanted in
    p*) absolute "${wanted#?}"; follow "$path";;
    g*) wanted=${wanted#?}; each_match follow "$wanted"
        name=${wanted##*/}; each_match hidden "${wanted%"$name"}.${name#[?]}";;
  esac
done
