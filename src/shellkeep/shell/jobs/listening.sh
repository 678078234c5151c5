# Whether the port $1 ($2 in hex) is listened on, as the processes tagged $3 see it.
# The kernel's own table needs no client program, covers every address, and costs the service no connection.
. ../processes.sh
if [ -r /proc/net/tcp ]; then
  net=/proc/net
  for pid in $([ -z "$3" ] || tagged "$3"); do  # a sandbox has its own table
    init=/proc/$pid/root/proc/1
    read -r name <"$init/comm" && [ "$name" = bwrap ] && net=$init/net
  done
  cat "$net/tcp" "$net/tcp6" | grep -q "^ *[0-9]*: [0-9A-F]*:$2 [0-9A-F:]* 0A "
else
  command -v netstat >/dev/null || exit 3
  LC_ALL=C netstat -an | grep -q "^tcp.*[.:]$1 .*LISTEN"
fi
