# System, processor, user id, bwrap, home, /tmp and the workspace $1, and the system's Python or else $2.
# shellcheck disable=SC2030,SC2031 # each search has a PATH of its own
. ./start.sh
real() { absolute "$1"; [ -n "$1" ] && (cd -P "$path" 2>/dev/null && printf %s "$PWD"); printf '\0'; }
printf '%s\0' "$(uname -s)" "$(uname -m)" "$(id -u)" "$(PATH=$given_path; command -v bwrap)"
real "$HOME"
real /tmp
real "$1"
python=$(PATH=$PATH:/usr/local/bin; command -v python3) && python=$(readlink -f "$python")
printf '%s\0' "${python:-$2}"
