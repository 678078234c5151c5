# Runs `apply`, and puts the old file back unless the first word on descriptor 3 is `keep` and comes in time.
# shellcheck disable=SC2015,SC2094 # `a && b || c` runs c when either fails, and `dd` only cuts the file
. ../../shell/unattended.sh
start=$1 trial=$2 path=$3 old_mode=$4 sum=$5 seconds=$6 folder=$7 shell=$8 apply=$9
trap : HUP INT TERM
cd "$trial" || exit
digest() { { sha256sum || shasum -a 256; } <"$path" 2>/dev/null | cut -d ' ' -f 1; }
# In a session of its own where that can be had, so that all of it can be ended.
start_apply() {
  # shellcheck disable=SC2046 # nothing, or one word
  (cd "$folder" && exec $(command -v setsid) "$shell" -c "$apply") >"$1" 2>&1 3>&- &
}
finish() { rm -f old; echo "$1" >outcome.new && mv outcome.new outcome; exit; }

# A write that lost its caller ends in a moment. Waiting longer could undo the next attempt.
[ "$start" = apply ] || seconds=2
echo "$sum" >expected
sleep "$seconds" 3>&- & timer=$!
{ read -r word <&3 && echo "$word" >verdict && kill "$timer"; } & listener=$!
: >watching
[ "$start" != apply ] || {
  start_apply first; echo $! >pid; wait $!; status=$?
  rm -f pid
  # Some programs rewrite the file that they load.
  digest >expected.new && mv expected.new expected
  [ "$status" = 0 ] || echo failed >&3
  echo "$status" >status.new && mv status.new status
} &
while kill -0 "$timer"; do wait "$timer"; done
kill "$listener"; wait "$listener"
verdict=timeout
[ ! -s verdict ] || read -r verdict <verdict
[ "$verdict" != keep ] || finish kept

if [ -s pid ] && read -r pid <pid; then kill -s KILL -- "-$pid" || kill -s KILL "$pid"; fi
if [ -L "$path" ] || { [ -e "$path" ] && [ ! -f "$path" ]; }; then finish overtaken; fi
if [ -r "$path" ] && found=$(digest) && [ "$found" != "$sum" ]; then
  # With nobody to tell, a later edit is taken for a repair.
  [ "$verdict" != timeout ] || [ "$found" = "$(cat expected)" ] || finish overtaken
  (umask 077 && cat "$path" >later)
fi
if [ -n "$old_mode" ]; then
  [ -w "$path" ] || chmod u+w "$path"
  # Cut to size only at the end, so that a full disk cannot take the blocks.
  cat old 1<>"$path" && dd if=/dev/null of="$path" bs=1 seek="$(($(wc -c <old)))" || { echo torn >outcome; exit; }
  chmod "$old_mode" "$path"
else
  rm -f "$path" || finish torn
fi
[ "$start" = apply ] || finish 'reverted 0'
: >reverted
start_apply second; wait $!
finish "reverted $?"
