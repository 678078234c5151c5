# state PATH [exact]: a hash that changes with anything at or below PATH, and not when that folder is renamed.
# Only `exact` sees a write that put the time back, but it also changes when a file gets a hard link, as in a save.
. ./hashed.sh
state() (
  top=$1
  [ ! -d "$top" ] || { cd "$top" && top=.; } || exit
  if stat -c %u / >/dev/null; then set -- -c '%f %u %g %n' "%f %u %g %i %s %y ${2:+%z} %n"
  else set -- -f '%p %u %g %N' "%p %u %g %i %z %Fm ${2:+%Fc} %N"; fi
  find "$top" -type d -exec stat "$1" "$2" {} + -o -exec stat "$1" "$3" {} + | sort | sum | cut -c 1-64
) 2>/dev/null
