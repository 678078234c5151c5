# Which processes of the job in the folder $record are alive.
# shellcheck disable=SC2046,SC2086,SC2034,SC2154 # rows are split into fields; the caller shares the variables
unset BLOCK_SIZE BLOCKSIZE LS_BLOCK_SIZE QUOTING_STYLE CLICOLOR_FORCE
boot=
[ ! -r /proc/sys/kernel/random/boot_id ] || read -r boot </proc/sys/kernel/random/boot_id
identify() {  # sets `birth`, which no later process with this pid shares; fails for a dead one
  if [ -r /proc/self/stat ]; then
    read -r birth <"/proc/$1/stat" || return
    set -- ${birth##*) }
    birth=$boot/${20}
  else
    set -- $(LC_ALL=C TZ=UTC ps -o state= -o lstart= -p "$1")
    birth=$3/$4/$5/$6
  fi
  case $1 in '' | Z*) return 1;; esac
} 2>/dev/null
enrol() { identify $$ && echo "$1 $$ $birth" >>"$record/processes"; }
survey() {  # sets `roles`, the enrolled processes, with a + after each live one, and `shell_pid`
  roles='' shell_pid=''
  [ -f "$record/processes" ] || return 0
  while read -r role pid born; do
    case $pid in '' | *[!0-9]*) continue;; esac
    [ "$role" != shell ] || shell_pid=$pid
    if identify "$pid" && [ "$birth" = "$born" ]; then roles="$roles $role+"; else roles="$roles $role"; fi
  done <"$record/processes"
}
