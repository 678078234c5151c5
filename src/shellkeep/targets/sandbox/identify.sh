# System, processor, user id, bwrap, home, /tmp and the workspace $1.
. ./start.sh
real() { absolute "$1"; [ -n "$1" ] && (cd -P "$path" 2>/dev/null && printf %s "$PWD"); printf '\0'; }
printf '%s\0' "$(uname -s)" "$(uname -m)" "$(id -u)" "$(PATH=$given_path; command -v bwrap)"
real "$HOME"
real /tmp
real "$1"
