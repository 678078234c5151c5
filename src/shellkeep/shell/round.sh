# One round of reaper.py: carries out the orders $1, then lists the processes. $2 asks for pids as a sandbox sees them.
. ./processes.sh
# Lets a plain sh save its state if it is waiting for a child, else kills it. It runs a trap only between commands.
# While it reads a substitution, it would go on to run `rm -r a/$(slow)` with what it has so far.
# Stopping its child wakes it for a moment, in which its wchan is 0, so that is waited out.
end_sh() {
  while at=; read -r at <"/proc/$1/wchan"; [ "$at" = 0 ] && [ $((naps += 1)) -le 30 ]; do sleep 0.01; done
  case $at in *wait* | *suspend*) kill -VTALRM "$1";; *) kill -KILL "$1";; esac
}
export LC_ALL=C
naps=0
eval "$1"
process_rows; printf '\n==\n'; tag_rows
[ -z "$2" ] || grep -H '^NSpid:' /proc/[0-9]*/status
