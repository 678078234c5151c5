# Says where each path leads. The last is the wanted one, and those before it are the roots that it must lie in.
# Then, to save a trip, it prints what the first three arguments ask of it.
# shellcheck disable=SC3013 # every sh in use has -ef
most=$1 skip=$2 margin=$3; shift 3
# Neither `realpath -m` nor `readlink -f` is everywhere, and they don't tell which links they passed.
for wanted do
  at='' rest=${wanted#/}/ kind='' missing='' links=0
  while [ -n "$rest" ]; do
    name=${rest%%/*} rest=${rest#*/}
    case $name in '' | .) continue ;; ..) at=${at%/*}; continue ;; esac
    if [ -L "$at/$name" ]; then
      link=$(readlink "$at/$name" && echo .) || kind=denied
      link=${link%??}
      case $at/$name:$link in
        /proc/self:* | /proc/thread-self:* | /proc/*:*:\[* | *:) ;;
        *)
          links=$((links + 1))
          [ "$links" -le 40 ] || { kind=loop at=$at/$name; break; }
          printf '%s\0' "$at/$name/$rest"
          case $link in /*) at= ;; esac
          rest=$link/$rest
          continue ;;
      esac
    fi
    at=$at/$name
  done
  at=${at:-/} above=$at
  while [ ! -e "${above:-/}" ]; do missing=$above above=${above%/*}; done
  above=${above:-/}
  if [ -n "$kind" ]; then :
  elif [ -e "$wanted" ] && [ ! "$wanted" -ef "$at" ]; then kind=foreign
  elif [ -n "$missing" ]; then
    if [ ! -d "$above" ]; then kind=misplaced; elif [ -x "$above" ]; then kind=missing; else kind=denied; fi
  elif [ -f "$at" ]; then kind='file'
  elif [ -d "$at" ]; then kind=folder
  elif [ -p "$at" ]; then kind='named pipe'
  elif [ -S "$at" ]; then kind=socket
  else kind=device
  fi
  facts='' writable=''
  [ "$kind" != file ] || facts=$(stat -c '%a %s' "$at" 2>/dev/null || stat -f '%Mp%Lp %z' "$at")
  [ ! -w "$above" ] || writable=yes
  printf '%s\0' "$at" "$kind" "=$missing" "=$writable" "${facts:-0 0}" ''
  set -- "$@" "${at%/}/"
  shift
done

[ "$most" -gt 0 ] || exit 0
outside=$(($# - 1))
while [ "$#" -gt 1 ]; do
  case ${at%/}/ in "$1"*) outside=0 ;; esac
  shift
done
[ "$outside" = 0 ] || exit 0
case $kind:$skip:$at in
  file:*:/proc/kmsg | file:*:/sys/*/trace_pipe*) ;;
  file::*) [ "${facts#* }" -ge "$most" ] || { printf w; head -c "$most" "$at"; } ;;
  file:*)
    if [ "$skip" = 0 ] || [ "${facts#* }" -lt "$most" ]; then printf w; head -c "$most" "$at"; exit; fi
    [ -r "$at" ] || exit 0
    printf p; head -c 8192 "$at" | od -An -v -tx1 | tr -d ' \n'; echo
    set -- "$at" "$skip" "$margin" "$((most - 1))"
. ./window.sh
    ;;
  folder:?*:*)
    printf l; set -- "$at" "$((skip + 1))" "$((most - 1))"
. ./list.sh
    ;;
esac
