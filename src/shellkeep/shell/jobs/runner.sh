# Kept in the record and run from there, so that `ps` shows a path and a user's `pkill -f` matches none of its words.
# A job's state is the name of an empty file. A rename is atomic, and needs no space on a full disk.
# shellcheck disable=SC2046,SC2086,SC2317 # numbers and rows are split on purpose; the last line calls by name
. ./identity.sh
. ../tree.sh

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
  set -- env SHELLKEEP_TAG="$tag" sh "$0" enter "$@"
  if command -v setsid >/dev/null; then setsid "$@"; else "$shell" -c 'set -m; "$@" & set +m; wait $!' sh "$@"; fi
  code=$?
  exec >/dev/null 7<&- 4>&-
  [ ! -f "$record/afterwards" ] || { IFS= read -r afterwards <"$record/afterwards" && sh "$afterwards"; }
  # The last output reaches the log before the exit code shows. A child that lives on keeps the log open.
  for _ in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25; do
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
