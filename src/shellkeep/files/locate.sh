# Neither `realpath -m` nor `readlink -f` is everywhere, and they don't tell which links they passed.
# shellcheck disable=SC3013 # every sh in use has -ef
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
          [ "$links" -le 40 ] || { kind=loop; break; }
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
done
