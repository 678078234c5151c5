# Prints the PATH of a login between two marks $1. Once its input ends, so does all that the start-up files left running.
# Version managers are often set up only for interactive shells, whose start-up files may also exec tmux.
exec 2>/dev/null
shell=${SHELL:-$({ getent passwd "$(id -u)" || id -P; } | sed 's/.*://')}
ask() { "${shell:-/bin/sh}" "$@" -c "/bin/sh -c 'printf \"${mark}[%s]$mark\" \"\$PATH\"; exit 42'"; }
mark=$1
{ ask -i -l; [ $? = 42 ] || ask -l; } </dev/null &
exec >/dev/null
read -r _
kill -KILL "-$$"
