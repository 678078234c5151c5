# The first cat passes a command's output on. Once it is killed, the second swallows what a child writes later.
# shellcheck disable=SC2094 # these are FIFOs
PATH=$0; cd "$1" && mkfifo err out || exit
trap '' HUP INT QUIT TERM
relay() { sh -c 'echo "$$" >"$0"; exec cat' "$1.pid" <&4; exec 3>&- >/dev/null; cd /; exec cat <&4; }
exec 3<>out 4<out; relay out 2>/dev/null &
exec 3<>err 4<err; relay err >&2 2>/dev/null &
