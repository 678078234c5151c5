skipped=0
[ "$2" -eq 0 ] || skipped=$(head -n "$2" "$1" | wc -c)
margin=$((skipped < $3 ? skipped : $3))
echo "$margin"
tail -c "+$((skipped - margin + 1))" "$1" | head -c "$((margin + $4))"
