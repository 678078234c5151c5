# Prints its own pid, the pids that the commands $2 list in the folder $1, up to $3 bytes, then every process.
. ../shell/processes.sh
cd -- "$1" || exit
# shellcheck disable=SC2317 # $2 calls it
look_up() { command -v "$1" >/dev/null && { "$@" || :; } || echo "no $1"; }
echo "$$"
eval "$2" 2>/dev/null | head -c "$3"
printf '\n=\n'
{ process_rows; printf '\n==\n'; tag_rows; } 2>/dev/null
exit 0
