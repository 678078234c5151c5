"""How a job or a terminal starts: a shell that reads its state and its command from descriptor 7."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from shellkeep.errors import InvalidRequest
from shellkeep.quoting import quote, to_bytes, to_name
from shellkeep.shell.protocol import TAG_VARIABLE

# One line, so that the shell numbers the command's own lines from 1.
_BOOT = 'eval "$(cat <&7)"; exec 7<&-; eval "${_shellkeep_setup?}"; \\eval "$_shellkeep_command"'

# A job's timeout and a terminal's guard act when no server is there to call Machine.end_processes.
TREE_FUNCTIONS = r"""
process_table() {  # pid:parent:session of every live process. Without /proc, the group stands in for the session.
  if [ -r /proc/self/stat ]; then cat /proc/[0-9]*/stat | LC_ALL=C sed 's/ (.*) / /'
  else ps -A -o pid= -o state= -o ppid= -o pgid= -o pgid=; fi |
    LC_ALL=C sed -n 's/^ *\([0-9]*\)  *[^Z ][^ ]*  *\([0-9]*\)  *[0-9]*  *\([0-9]*\).*/\1:\2:\3/p'
}
tagged() {
  if [ -r /proc/self/stat ]; then LC_ALL=C grep -l "@TAG_VARIABLE@=$1" /proc/[0-9]*/environ | cut -d/ -f3
  else ps -A -E -ww -o pid= -o command= | LC_ALL=C sed -n "s/^ *\([0-9]*\) .*@TAG_VARIABLE@[=]$1.*/\1/p"; fi
}
family() {  # SESSION PID...: the members of that session, those processes, and all their descendants
  leader=$1 found=' ' grown=1 table=$(process_table)
  shift
  while [ -n "$grown" ]; do
    grown=
    for row in $table; do
      pid=${row%%:*} parent=${row#*:}
      case $found in *" $pid "*) continue;; esac
      case "$found$* " in *" $pid "* | *" ${parent%:*} "*) ;; *) [ "${row##*:}" = "$leader" ] || continue;; esac
      found="$found$pid " grown=1
    done
  done
  echo $found
}
end_tree() {  # TAG SESSION
  doomed=$(family "$2" $(tagged "$1"))
  [ -n "$doomed" ] || return 0
  kill -TERM $doomed; kill -CONT $doomed
  sleep 1
  for round in 1 2 3; do
    doomed=$(family "$2" $doomed $(tagged "$1"))
    [ -n "$doomed" ] || return 0
    kill -KILL $doomed
  done
}
""".replace("@TAG_VARIABLE@", TAG_VARIABLE)


@dataclass(frozen=True)
class Launch:
    shell: str
    """The path of bash or sh."""
    prelude: bytes = field(repr=False)
    """Shell text that restores a folder, variables and functions, or exits. It holds secrets."""
    command: str
    wrap: Callable[[list[str]], Awaitable[list[str]]] | None = None
    """Turns an argv into a sandboxed one, which must inherit descriptors."""

    async def argv(self) -> list[str]:
        """The program that runs `script`. It holds neither secrets nor the command."""
        argv = [self.shell, "-c", _BOOT]
        return await self.wrap(argv) if self.wrap else argv

    def script(self, tag: str, setup: str = ":") -> bytes:
        """What `argv` reads from descriptor 7. `setup` is shell text of ours, run between prelude and command."""
        if "\0" in self.command:
            raise InvalidRequest("The command holds a NUL character, which no shell can take. Remove it.")
        ours = f"{{ \\export {TAG_VARIABLE}={tag}; {setup}\n}} 2>/dev/null"
        before = f"unset _shellkeep_setup\n{to_name(self.prelude)}\n{ours}"
        # Without its closing brace nothing parses, so a script that was cut short runs no part of the command.
        return to_bytes(f"{{ _shellkeep_command={quote(self.command)} _shellkeep_setup={quote(before)}\n}}")
