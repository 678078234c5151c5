# ask.sh FOLDER WORD FILE SECONDS: says WORD, if any, to the guard, waits that long for FILE, and prints how things stand.
cd "$1" || exit
[ -z "$2" ] || echo "$2" 1<>words
until=$(($(date +%s) + $4))
while [ ! -s "$3" ] && [ ! -s outcome ] && [ "$(date +%s)" -lt "$until" ]; do sleep 0.05 2>/dev/null || sleep 1; done
for name in status outcome first second; do
  # Whole lines only, lest a secret be cut in two and so not recognised.
  [ ! -f "$name" ] || if [ "$(($(wc -c <"$name")))" -le 65536 ]; then cat "$name"; else tail -c 65536 "$name" | sed 1d; fi | tr -d '\000'
  printf '\0'
done
for name in reverted later; do [ ! -e "$name" ] || printf %s "$name"; printf '\0'; done
