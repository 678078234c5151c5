"""The shell text that starts, keeps and reads jobs on a target. docs/jobs.md describes the record.

A job's state is the name of an empty file. A rename is atomic, and needs no space on a full disk.
"""

import contextlib

from shellkeep.errors import LinkLost
from shellkeep.shell.launch import TREE_FUNCTIONS
from shellkeep.shell.machine import Completed, Machine
from shellkeep.shell.protocol import TAG_VARIABLE

_RETRIES = 4

_IDENTITY = r"""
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
  roles= shell_pid=
  [ -f "$record/processes" ] || return 0
  while read -r role pid born; do
    case $pid in '' | *[!0-9]*) continue;; esac
    [ "$role" != shell ] || shell_pid=$pid
    if identify "$pid" && [ "$birth" = "$born" ]; then roles="$roles $role+"; else roles="$roles $role"; fi
  done <"$record/processes"
}
"""

# Kept in the record and run from there, so that `ps` shows a path and a user's `pkill -f` matches none of its words.
RUNNER = (
    _IDENTITY
    + TREE_FUNCTIONS
    + r"""
record=${0%/*}
become() { mv "$record/state.$1" "$record/state.$2"; }

# `setsid` forks when it already leads a session, and unlike `&` that leaves SIGINT working in the job.
detach() {
  exec 2>/dev/null
  if command -v setsid >/dev/null; then exec setsid setsid sh "$0" run "$@"; fi
  exec "$4" -c 'set -m; "$@" &' sh sh "$0" run "$@"
}

run() {
  tag=$1 cap=$2 limit=$3 shell=$4
  shift 4
  trap : HUP INT QUIT TERM
  enrol runner || exit
  supervise "$@" | keep_log 7<&- 4>&-
}

supervise() {
  trap : HUP INT QUIT TERM
  [ -z "$limit" ] || { expire >/dev/null 7<&- 4>&- & }
  set -- env @TAG_VARIABLE@="$tag" sh "$0" enter "$@"
  if command -v setsid >/dev/null; then setsid "$@"; else "$shell" -c 'set -m; "$@" & set +m; wait $!' sh "$@"; fi
  code=$?
  exec >/dev/null 7<&- 4>&-
  # The last output reaches the log before the exit code shows. A child that lives on keeps the log open.
  for round in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25; do
    [ -e "$record/writing" ] || break
    sleep 0.01 || { sleep 1; break; }
  done
  if become running "done.$code" || become stopping "stopped.$code" || [ ! -e "$record/state.expiring" ]
  then [ -z "$limit" ] || kill -USR1 $!
  else wait; become expiring expired.124; fi
}

enter() { enrol shell; exec "$@" 2>&1; }

expire() {
  trap '' HUP INT QUIT TERM
  trap 'kill -KILL $!; exit' USR1
  sleep "$limit" &
  wait $! && become running expiring && survey && end_tree "$tag" "$shell_pid"
}

# With one block size, dd passes on each read at once, however short. A segment is named for its first byte's offset.
keep_log() {
  trap '' HUP INT QUIT TERM XFSZ
  part=$((cap / 16 + 1)) start=0 total=0
  block=$((part < 65536 ? part : 65536))
  set --
  while :; do
    file=$record/log.$start lost=0
    true >>"$file" || file=/dev/null
    counts=$(LC_ALL=C dd bs=$block count=$((part / block)) 2>&1 >>"$file") || lost=1
    case $lost$counts in 00+0*) break;; esac
    measure $(ls -ln "$record/log.$start")
    [ $lost != 0 ] || [ "$size" -ge $part ] || continue
    # A gap in the offsets tells readers that output is missing there.
    next=$((start + size + lost))
    if [ "$size" = 0 ]; then mv "$record/log.$start" "$record/log.$next"; else
      true >>"$record/log.$next" || mv "$record/spare" "$record/log.$next"
      weight=$((size > part ? size : part))
      set -- "$@" "$start:$weight"
      total=$((total + weight))
    fi
    start=$next
    while [ $# -gt 0 ] && [ $((total + 2 * part)) -gt "$cap" ]; do
      rm -f "$record/log.${1%:*}"
      total=$((total - ${1#*:}))
      shift
    done
  done
  rm -f "$record/writing"
}
measure() { size=${5:-0}; [ $# -gt 0 ] || lost=$((2 * part)); }  # someone may have removed the file

"$@"; exit
""".replace("@TAG_VARIABLE@", TAG_VARIABLE)
)

EXISTS = 17
UNKNOWN = 18

# Standard input is the launch script. Prints what the job's shell reports on descriptor 4, ending in the tag.
START = (
    _IDENTITY
    + rf"""
jobs=$1 id=$2 description=$3 runner=$4 tag=$5
shift 4
[ ! -e "$jobs/$id" ] || exit {EXISTS}
record=$jobs/.$tag
(
  umask 077
  mkdir -p "$record" && cd "$record" || exit
  printf '%s\n' "$description" >job.json && printf %s "$runner" >runner && printf '%-20d\n' 0 >shown &&
    enrol starter && touch "tag.$tag" state.running writing spare log.0 && mv "$record" "$jobs/$id"
) || {{ rm -rf "$record"; exit 1; }}
exec 7<&0 </dev/null
{TAG_VARIABLE}=runner sh "$jobs/$id/runner" detach "$@" 4>&1 >/dev/null | while IFS= read -r line; do
  printf '%s\n' "$line"
  [ "$line" != "$tag" ] || break
done
"""
)

# The processes are looked at first: one that is found dead has already left its last state.
_DESCRIBE = (
    _IDENTITY
    + r"""
line_of() { line=; [ ! -f "$record/$1" ] || IFS= read -r line <"$record/$1"; printf '%s\n' "$line"; }
describe() {
  survey
  set -- "$record"/state.*
  printf '%s\n' "${record##*/}" "$roles" "${1##*/}"
  line_of job.json
}
"""
)

LIST = (
    _DESCRIBE
    + r"""
for record in "$1"/*; do
  case ${record##*/} in *[!A-Za-z0-9_-]*) continue;; esac
  [ ! -d "$record" ] || describe
done
"""
)

INSPECT = (
    _DESCRIBE
    + rf"""
record=$1
cd "$record" || exit {UNKNOWN}
describe; line_of shown; line_of secrets
LC_ALL=C ls -ln
exit 0
"""
)

READ = 'dd bs="$2" skip="$3" count="$4" <"$1"'

# Written in place, which needs no new block. It only moves forward, unless it lies past the log's end ($3).
MARK_SHOWN = r"""
umask 077
read -r shown <"$1/shown"
[ "$shown" -ge "$2" ] && [ "$shown" -le "$3" ] || printf '%-20d\n' "$2" 1<>"$1/shown"
"""

KEEP_SECRETS = """umask 077; printf '%s\\n' "$2" >"$1/secrets" """

# Prints the processes in the job's session, as long as its number cannot have passed to a stranger.
BEGIN_STOP = (
    _IDENTITY
    + TREE_FUNCTIONS
    + r"""
record=$1
survey
case $roles in *+*) mv "$record/state.running" "$record/state.stopping";; esac
case $roles in
  *shell+*) family "$shell_pid";;
  *runner+*) identify "$shell_pid" || family "$shell_pid";;
esac
"""
)

# A name that starts with a dot is a record that was never finished.
PRUNE = (
    _IDENTITY
    + r"""
cd "$1" || exit 0
for record in $(find . ! -name . -prune -type d -mtime +"$(($2 - 1))"; ls -t | tail -n +"$(($3 + 1))"); do
  case ${record#./} in '' | . | .. | *[!A-Za-z0-9_.-]*) continue;; esac
  survey
  case $roles in *+*) ;; *) rm -rf "./$record";; esac
done
"""
)


async def run(machine: Machine, script: str, *arguments: str) -> Completed:
    """Run a script that is safe to repeat. A job outlives its link, so following it should too."""
    for _ in range(_RETRIES):
        with contextlib.suppress(LinkLost):
            return await machine.script(script, *arguments)
    return await machine.script(script, *arguments)
