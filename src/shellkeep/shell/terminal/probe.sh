# The modes of the terminal $2, then a report on each process in the session of $1, each after the mark $3.
# shellcheck disable=SC2046,SC3013 # a row of ps is split on purpose; every sh that we run in has -ef
. ../tree.sh
root=$1 device=$2 mark=$3
LC_ALL=C stty -a <"$device"
for peeker in bash ash; do
  command -v $peeker >/dev/null || continue
  BASH_ENV='' $peeker -c 'read -t 0' <"$device" && echo unread
  break
done
for pid in $(family "$root" "$root"); do
  if [ ! -r /proc/self/stat ]; then
    set -f
    set -- $(ps -ww -o state= -o ppid= -o pgid= -o tty= -o tpgid= -o command= -p "$pid")
    [ $# -gt 5 ] || continue
    printf '%s%s (%s) %s %s %s 0 %s %s\n\n\0' "$mark" "$pid" "${6##*/}" "$1" "$2" "$3" "$4" "$5"
    shift 5
    printf '%s\0' "$@"
    continue
  fi
  read -r stat <"/proc/$pid/stat" || continue
  printf '%s%s\n' "$mark" "$stat"
  for known in /bin/bash /bin/dash /bin/zsh; do
    [ ! "/proc/$pid/exe" -ef $known ] || printf 'is=%s ' "${known#/bin/}"
  done
  for task in "/proc/$pid/task/"*; do
    place='' call='' fd=''
    read -r place <"$task/wchan"
    read -r call fd _ <"$task/syscall"
    case $fd in 0x? | 0x??) [ -c "$task/fd/$((fd))" ] && fd=device;; esac
    printf '%s:%s:%s ' "$place" "$call" "$fd"
  done
  echo
  cd -P "/proc/$pid/cwd" && printf %s "$PWD"
  cd /
  printf '\0'
  head -c 4096 "/proc/$pid/cmdline"
done
