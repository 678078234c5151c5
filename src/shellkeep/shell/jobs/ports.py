"""Whether something listens on a TCP port of a target."""

from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.shell.jobs import scripts
from shellkeep.shell.machine import Machine
from shellkeep.shell.protocol import TAG_VARIABLE

_NO_TABLE = 3

# The kernel's own table needs no client program, covers every address, and costs the service no connection.
_LISTENING = rf"""
if [ -r /proc/net/tcp ]; then
  net=/proc/net
  for found in $([ -z "$3" ] || grep -l "{TAG_VARIABLE}=$3" /proc/[0-9]*/environ); do  # a sandbox has its own table
    process=${{found%/*}}
    read -r name <"$process/comm" && [ "$name" = bwrap ] && [ ! "$process/ns/net" -ef /proc/self/ns/net ] &&
      net=$process/net
  done
  cat "$net/tcp" "$net/tcp6" | grep -q "^ *[0-9]*: [0-9A-F]*:$2 [0-9A-F:]* 0A "
else
  command -v netstat >/dev/null || exit {_NO_TABLE}
  LC_ALL=C netstat -an | grep -q "^tcp.*[.:]$1 .*LISTEN"
fi
"""


async def port_open(machine: Machine, port: int, tag: str | None = None) -> bool:
    """As the processes with `tag` see it."""
    if not 0 < port < 65536:
        raise InvalidRequest(f"{port} is not a TCP port. Give a number from 1 to 65535.")
    done = await scripts.run(machine, _LISTENING, str(port), f"{port:04X}", tag or "")
    if done.exit_code == _NO_TABLE:
        raise TargetError(f"{machine.target.label} has neither /proc nor netstat to show its ports. Use wait_for.")
    return done.exit_code == 0
