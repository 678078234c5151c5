# arm.sh GUARD FOLDER PATH EXISTS ...: saves the old file in FOLDER, and waits to hear how the write ended. Unless that
# is `drop`, it starts GUARD, the text of guard.sh, in a session of its own: with `apply`, or with no word if the caller
# is gone.
guard=$1; shift
trial=$1 path=$2
trap : HUP PIPE
give_up() { rm -rf "$trial"; exit 1; }
(
  umask 077
  mkdir -p "$trial" && mkfifo "$trial/words" && printf '%s\n' "$guard" >"$trial/guard" || exit
  [ -z "$3" ] || cat "$path" >"$trial/old" || exit
  find "${trial%/*}" -mindepth 1 -maxdepth 1 -mtime +7 -exec rm -rf {} + 2>/dev/null
  :
) || give_up
echo armed
read -r word
[ "$word" != drop ] || give_up
exec 3<>"$trial/words" </dev/null
if command -v setsid >/dev/null; then setsid sh "$trial/guard" "$word" "$@" >/dev/null 2>&1 &
else "$7" -c 'set -m; "$@" &' sh sh "$trial/guard" "$word" "$@" >/dev/null 2>&1; fi
# Until then it could still be ended along with this login.
while [ ! -e "$trial/watching" ] && [ "${naps:=0}" -lt 500 ]; do sleep 0.02 2>/dev/null || sleep 1; naps=$((naps + 1)); done
echo started
