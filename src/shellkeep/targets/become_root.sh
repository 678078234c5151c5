# $1 is the prompt, empty when we have no password. sudo runs in the C locale so that we can read its refusals,
# and the program gets the user's locale back. -k leaves no ticket behind for commands that were not approved as root.
prompt=$1; shift
[ "$(id -u)" = 0 ] && exec "$@"
command -v sudo >/dev/null || { echo 'sudo is not installed' >&2; exit 127; }
set -- -H -- env -u LC_ALL ${LC_ALL+"LC_ALL=$LC_ALL"} "$@"
if [ -n "$prompt" ]; then set -- -k -S -p "$prompt" "$@"; else set -- -n "$@"; fi
export LC_ALL=C
exec sudo "$@"
