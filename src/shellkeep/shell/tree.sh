# How a supervisor, a job's timeout and a terminal's guard end a tree when no server is there to do it (reaper.py).
# shellcheck disable=SC2046,SC2086 # lists of pids are split on purpose
. ./processes.sh
process_table() {  # pid:parent:session of every live process
  process_rows | LC_ALL=C sed -n 's/ (.*) / /; s/^ *\([0-9]*\)  *[^Z ][^ ]*  *\([0-9]*\)  *[0-9]*  *\([0-9]*\).*/\1:\2:\3/p'
}
family() {  # SESSION PID...: the members of that session, those processes, and all their descendants
  leader=$1 found=' ' grown=1 table=$(process_table)
  shift
  while [ -n "$grown" ]; do
    grown=
    for row in $table; do
      pid=${row%%:*} parent=${row#*:}
      case $found in *" $pid "*) continue;; esac
      case "$found$* " in *" $pid "* | *" ${parent%:*} "*) ;; *) [ "${row##*:}" = "$leader" ] || continue;; esac
      found="$found$pid " grown=1
    done
  done
  echo $found
}
end_tree() {  # TAG SESSION
  doomed=$(family "$2" $(tagged "$1"))
  [ -n "$doomed" ] || return 0
  kill -TERM $doomed; kill -CONT $doomed
  sleep 1
  for _ in 1 2 3; do
    doomed=$(family "$2" $doomed $(tagged "$1"))
    [ -n "$doomed" ] || return 0
    kill -KILL $doomed
  done
}
