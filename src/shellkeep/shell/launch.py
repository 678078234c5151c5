"""How a job or a terminal starts: a shell that reads its state and its command from descriptor 7."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from shellkeep.errors import InvalidRequest
from shellkeep.quoting import quote, to_bytes, to_name
from shellkeep.scripts import script
from shellkeep.shell.protocol import TAG_VARIABLE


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
        argv = [self.shell, "-c", script(__file__, "boot")]
        return await self.wrap(argv) if self.wrap else argv

    def script(self, tag: str, setup: str = ":") -> bytes:
        """What `argv` reads from descriptor 7. `setup` is shell text of ours, run between prelude and command."""
        if "\0" in self.command:
            raise InvalidRequest("The command holds a NUL character, which no shell can take. Remove it.")
        ours = f"{{ \\command export {TAG_VARIABLE}={tag}; {setup}\n}} 2>/dev/null"
        before = f"unset _shellkeep_setup\n{to_name(self.prelude)}\n{ours}"
        # Without its closing brace nothing parses, so a script that was cut short runs no part of the command.
        return to_bytes(f"{{ _shellkeep_command={quote(self.command)} _shellkeep_setup={quote(before)}\n}}")
