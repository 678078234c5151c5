"""The shell text that runs on a target: a supervisor, and the worker shell that it keeps alive.

All of it travels on standard input, so none of it shows in `ps` or matches a user's `pkill -f`.
"""

import re
from dataclasses import dataclass, replace

from shellkeep.quoting import quote
from shellkeep.scripts import script

TAG_VARIABLE = "SHELLKEEP_TAG"
"""Marks processes as ours, so that they are found even after leaving the tree: CHANNEL.0 or CHANNEL.COMMAND."""

INTERRUPT_SIGNAL = "VTALRM"
"""Ends the worker after it has saved its state. Users hardly ever trap this one."""

NOBODY_TO_ASK = script(__file__, "unattended")

EXIT_HOOK = "{ __sk_exit && :; } 2>/dev/null; __sk_rejoin && :; "
"""Goes before the user's own EXIT trap. `&& :` keeps $? for it without tripping `set -e`."""


@dataclass(frozen=True)
class Dialect:
    """What differs between bash and a POSIX sh."""

    name: str
    builtin: str
    eval: str
    first_line: str
    """Expands to nothing, and makes error messages count lines from the start of the command."""
    out: str
    err: str
    aside: str
    """Moves the real streams to `out` and `err`, so that traces of our own commands go nowhere.

    Bash does that once, in bash.sh.
    """
    back: str
    """Gives them back to the command. The shell undoes both afterwards, whatever `exec >file` the command ran."""
    lasting: tuple[str, str]
    """Where the real streams are between turns."""
    watch_exit_trap: str
    """Keeps our hook in the EXIT trap while a command sets its own."""
    unwatch_exit_trap: str

    def evaluate(self, command: str) -> str:
        return f"{self.eval} {quote(command)}{self.first_line} {self.back}"


BASH = Dialect(
    name="bash",
    builtin=r"\builtin",
    eval=r"\builtin eval",
    first_line="${0:0:LINENO=1,0}",
    out="27",
    err="28",
    aside="",
    back=">&27 2>&28 27>&- 28>&- </dev/null",
    lasting=("27", "28"),
    watch_exit_trap=r"""\command eval 'trap() { \builtin trap "$@" && { __sk_rechain "$@"; } 2>/dev/null; }'; """,
    unwatch_exit_trap=r"; \builtin unset -f trap",
)

# Only 0 to 9 can be named here and 3 to 9 are the user's, so the three standard descriptors change places instead.
POSIX = Dialect(
    name="sh",
    builtin=r"\command",
    eval=r"\command eval",
    first_line="",
    out="0",
    err="1",
    aside="0>&1 1>&2 2>/dev/null",
    back="2>&1 1>&0 </dev/null",
    lasting=("1", "2"),
    watch_exit_trap=r"\command alias trap=__sk_trap; ",
    unwatch_exit_trap=r"; \command unalias trap || \:",
)

# The sh of macOS is bash 3.2. Under `command`, a user's exec would keep our redirections from being undone.
_OLD_BASH_AS_SH = replace(POSIX, eval=r"\eval")


def dialect_of(name: str, version_of_sh: str) -> Dialect:
    """The version is empty unless sh is a bash."""
    return BASH if name == "bash" else _OLD_BASH_AS_SH if version_of_sh.startswith("3.") else POSIX


def supervisor(token: str, tag: str, *, prefer_bash: bool) -> str:
    return _fill(script(__file__, "supervisor"), TOKEN=token, TAG=tag, WANTED_SHELL="bash" if prefer_bash else "sh")


def worker(dialect: Dialect, token: str, tag: str, folder: str) -> str:
    # Only through `command` do the redirections of exec last.
    shared = re.sub(r"\\command(?! exec)", lambda _: dialect.builtin, script(__file__, "worker"))
    text = f"{shared}\n{script(__file__, 'bash' if dialect is BASH else 'posix')}"
    values = {"OUT": dialect.out, "ERR": dialect.err, "HOOK": EXIT_HOOK, "RELAY": script(__file__, "relay")}
    return _fill(text, TOKEN=token, TAG=tag, TAGGING=f"{TAG_VARIABLE}={tag}.", DIR=folder, **values)


def turn(dialect: Dialect, nonce: str, body: str, *, report: str, after: str = "", fifos: str | None = None) -> str:
    """The input that runs `body` and then reports its end.

    `report` adds nothing ("-"), a "?" among the flags if the folder is gone ("d"), the state too ("v"), or also the
    functions ("f"). With `fifos`, a folder, the output passes through relays there. The second line repeats the
    report, because some errors drop the rest of a line.
    """
    arguments = ' ${1+"$@"}' if report in "vf" else ""
    first = f'{body}; __sk_end {nonce} {report} "$?" "$-"{arguments}{after}'
    second = f'__sk_end {nonce} {report} 1 "$-"{arguments}{after}'
    if dialect.aside:
        first, second = f"{{ {first}; }} {dialect.aside}", f"{{ {second}; }} {dialect.aside} || \\command exit"
    # The empty line resets bash's parser, which an unclosed quote in eval leaves unable to see a brace.
    if fifos is None:
        return f"{first}\n\n{second}\n"
    out, err = quote(fifos + "/out"), quote(fifos + "/err")
    relayed = f"{dialect.lasting[0]}<>{out} {dialect.lasting[1]}<>{err}"
    return (
        f"__sk_relay && {{ {first}; }} {relayed}\n\n"
        f"if {{ \\command test -p {out}; }} >/dev/null 2>&1; then {{ {second}; }} {relayed}; else {second}; fi\n"
    )


def _fill(text: str, **values: str) -> str:
    """Put each value in place of its "$NAME". A variable would be the user's to change."""
    values["RELEASE"] = script(__file__, "release")
    return re.sub(rf'"\$({"|".join(values)})"', lambda name: quote(values[name[1]]), text) + "\n"
