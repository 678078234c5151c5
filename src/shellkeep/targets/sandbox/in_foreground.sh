# The program gets a foreground process group of its own. Otherwise Ctrl-C would end bwrap too.
# The status comes through a pipe, since dash fails on exit: the group to give the terminal back to is out of sight.
# bash takes the terminal only when interactive, and then gives no status after a death by Ctrl-C.
exec 3>&1
code=$(/bin/sh ${BASH_VERSION:+-i} -mc 'trap : INT; exec 2>/dev/null
(exec "$@" >&3 2>&3 3>&-); code=$?
while [ "$code" = 148 ] && kill -0 %1; do fg >/dev/null; code=$?; done
echo "$code"' sh "$@")
exit "${code:-130}"
