# The one lock. It is held through descriptor 9, so it ends with its holder and its children, however they end.
# Its FOLDER holds `lock` (for flock), `flags/` (where there is no flock) and `holder`.

# lock FOLDER SECONDS PURPOSE [FILE]: 0 once it is held, 1 if it is still busy after SECONDS, 2 if it cannot be made.
# Given a FILE, flock takes that instead, which also keeps out other users and programs.
lock() {
  lock_folder=$1 lock_file=${4:-$1/lock} lock_flag='' lock_deadline=''
  [ -d "$1/flags" ] || (umask 077 && mkdir -p "$1/flags") 2>/dev/null
  until lock_try "${4:-}"; do
    [ $? = 1 ] || return 2
    [ "$2" != 0 ] && [ "$(date +%s)" -le "${lock_deadline:=$(($(date +%s) + $2))}" ] || return 1
    lock_nap
  done
  lock_pid=$$
  [ ! -r /proc/self/stat ] || read -r lock_pid _ </proc/self/stat
  # ext4 flushes a file that one redirection both empties and fills.
  { true >"$1/holder" && printf '%s %s\n' "$lock_pid" "$3" >>"$1/holder"; } 2>/dev/null
  lock_held=yes
}

unlock() {
  [ -z "${lock_held:-}" ] || { true >"$lock_folder/holder"; } 2>/dev/null
  [ -z "${lock_flag:-}" ] || rm -f "$lock_flag"
  lock_held='' lock_flag=''
  exec 9>&-
}

# After `lock` has returned 1: who has it, in words.
lock_holder() (
  pid='' purpose='' since=$lock_folder/holder
  [ ! -s "$since" ] || read -r pid purpose <"$since"
  if [ ! -d "/proc/${pid:-none}" ] && inode=$(stat -L -c %i "$lock_file") &&
    found=$(find /proc/[0-9]*/fdinfo -type f -exec grep -ls "^lock:.*FLOCK.*:$inode " {} + | grep -m 1 .); then
    since=${found%/fdinfo/*} && pid=${since#/proc/} && purpose="the program $(cat "$since/comm")"
  fi
  [ -n "$pid" ] || { printf 'a process that left no name'; exit; }
  user=$(stat -c %U "/proc/$pid" || ps -o user= -p "$pid")
  printf 'process %s of user %s, since %s, for %s' "$pid" "${user:-unknown}" "$(date -u -r "$since" +%FT%TZ)" "$purpose"
) 2>/dev/null

lock_try() {
  if command -v flock >/dev/null; then
    # Tried first, as a failed exec ends the shell. After `command exec`, bash 3.2 would spin at its exit.
    if [ -n "$1" ]; then true 9<"$1" && exec 9<"$1"; else true 9>>"$lock_file" && exec 9>>"$lock_file"; fi || return 2
    flock -n 9
    lock_status=$?
    [ "$lock_status" = 0 ] || exec 9>&-
    [ "$lock_status" -gt 1 ] || return "$lock_status"
  fi
  lock_raise_flag || { [ $? = 1 ] || return 2; lock_clear_rival; lock_raise_flag; }
}

# Raise a flag, and keep it if it is the only one. A flag is a FIFO that its owner holds open.
lock_raise_flag() {
  lock_draft=$(mktemp -u "$lock_folder/flags/.XXXXXXXXXX") && lock_flag=$lock_folder/flags/$$${lock_draft##*/} &&
    mkfifo "$lock_draft" && exec 9<>"$lock_draft" && mv "$lock_draft" "$lock_flag" || return 2
  for lock_rival in "$lock_folder"/flags/*; do [ "$lock_rival" = "$lock_flag" ] || { unlock; return 1; }; done
}

# A FIFO with no owner reads as ended at once. So does the plain file that `<>` leaves if the flag has just gone.
lock_clear_rival() (
  # shellcheck disable=SC2094 # opened for writing first, so that opening it for reading does not block
  (exec 8<>"$lock_rival" 7<"$lock_rival" 8>&- && ! read -r _ <&7 && rm -f "$lock_rival") &
  lock_nap
  kill -9 $!
  wait
) >/dev/null 2>&1

# Of uneven length, lest two rivals keep colliding.
lock_nap() { sleep "0.0$(($$ % 4 + 2))" 2>/dev/null || sleep 1; }
