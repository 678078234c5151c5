# Written in place, which needs no new block. It only moves forward, unless it lies past the log's end ($3).
umask 077
read -r shown <"$1/shown"
[ "$shown" -ge "$2" ] && [ "$shown" -le "$3" ] || printf '%-20d\n' "$2" 1<>"$1/shown"
