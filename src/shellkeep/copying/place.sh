# shellcheck disable=SC2015 # `a && b || end` ends when either fails
# Makes a stage near the destination, and on the word `commit` renames what was received into place. It ends its work
# without the caller, and however it ends the stage goes. Each KEPT is a file of the old folder that the new one gets.
# SAVED is the destination's state from before its save. If it has another by now, nothing is replaced.
. ./state.sh
path=$1 stage=$2 was=$3 saved=$4 mode=$5; shift 5
new=$stage/new unowned='' closed=''
trap '' HUP INT TERM PIPE

remove_stage() {
  for _ in 1 2 3; do
    rm -rf "$stage" && return
    find "$stage" -type d ! -perm -700 -exec chmod u+rwx {} \;
    rm -rf "$stage" && return
    sleep 1 # the receiver may still be writing
  done
  return 1
} 2>/dev/null
end() { remove_stage || set -- "$1 $stage"; printf '%s\n' "$1"; exit; }
is_real() { (cd -P "$1/" && [ "${PWD%/}" = "$1" ]) 2>/dev/null; }
# As `mkdir -p`, but through no link.
make_folder() (
  top=$1
  while [ ! -e "$top/" ] && [ ! -L "$top" ]; do top=${top%/*}; done
  is_real "$top" || { echo 'A link or a file stands in the way' >&2; exit 1; }
  mkdir -p "$1/"
)
kind() {
  if [ -L "$path" ]; then echo link; elif [ -d "$path" ]; then echo folder
  elif [ -f "$path" ]; then echo file; elif [ -e "$path" ]; then echo other; else echo missing; fi
}
owner_of() { stat -c %u:%g "$1" 2>/dev/null || stat -f %u:%g "$1"; }
# Gives the new folder $1 the owner and mode of the old one. Another group does not get the old group's rights.
restore_folder() {
  bits=$(stat -c %a "$path/$1" 2>/dev/null || stat -f %Mp%Lp "$path/$1") && owner=$(owner_of "$path/$1") || return
  chown "$owner" "$new/$1" 2>/dev/null || { unowned=-unowned; chgrp "${owner#*:}" "$new/$1" 2>/dev/null; } ||
    bits=$(printf %o $((0$bits & ~02070)))
  chmod "$(printf %05o "0$bits")" "$new/$1"
}

is_real "${stage%/*}" || { echo changed; exit; }
mkdir -m 700 "$stage" || { echo failed; exit; }
[ "$was" = missing ] || begun=$(state "$path" exact)
echo ready
read -r verdict
[ "$verdict" = commit ] || end dropped
[ "$(kind)" = "$was" ] || end changed
if [ "$was" != missing ]; then
  [ "$(state "$path" exact)" = "$begun" ] || end changed
  owner=$(owner_of "$path")
  [ "$owner" = "$(stat -c %u:%g "$new" 2>/dev/null)" ] || chown -hR "$owner" "$new" 2>/dev/null || unowned=-unowned
fi
count=$#
for kept; do
  [ -e "$path/$kept" ] || [ -L "$path/$kept" ] || continue
  above=$kept
  while [ "${above%/*}" != "$above" ] && above=${above%/*} && [ ! -e "$new/$above" ]; do set -- "$@" "$above"; done
  make_folder "$(dirname "$new/$kept")" && [ ! -e "$new/$kept" ] && [ ! -L "$new/$kept" ] || end clash
  { [ ! -L "$path/$kept" ] && ln "$path/$kept" "$new/$kept" 2>/dev/null; } || cp -pP "$path/$kept" "$new/$kept" || end failed
done
shift "$count"
for made; do restore_folder "$made" || end failed; done
[ "$was" = missing ] || [ "$(state "$path")" = "$saved" ] || end changed
chmod "$mode" "$new" && make_folder "${path%/*}" || end failed
if [ -d "$new" ]; then
  # Only a folder that can be written can be moved.
  [ -w "$new" ] || { chmod u+w "$new" && closed=yes; }
  [ "$was" = missing ] || mv "$path" "$stage/old" || end failed
  mv "$new" "$path" || { [ "$was" = missing ] || mv "$stage/old" "$path" || { echo "torn $stage/old"; exit; }; end failed; }
  [ -z "$closed" ] || chmod "$mode" "$path"
  [ "$was" = missing ] || [ "$(state "$stage/old")" = "$saved" ] || { echo "placed$unowned-late $stage/old"; exit; }
else
  mv -f "$new" "$path" || end failed
fi
end "placed$unowned"
