# The launch script passes through a FIFO, so it never reaches the disk. Each later line names the terminal's session.
# shellcheck disable=SC2154 # guard.py sets tag, fifo and script
. ../tree.sh
trap '' HUP INT QUIT TERM PIPE
# Standard error stays open, on 9: in a pod, its end also ends standard input.
exec 9>&2 2>/dev/null
mkfifo -m 600 "$fifo" || exit
printf %s "$script" >"$fifo" &
script='' session=''
echo ready
while read -r line; do session=$line; done
[ ! -p "$fifo" ] || { kill -KILL $!; rm -f "$fifo"; }
[ "$session" = ended ] || end_tree "$tag" "$session"
exit
