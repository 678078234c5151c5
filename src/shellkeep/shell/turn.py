"""One piece of input to a shell, and the work of our own that goes with it, so that this costs no round trip."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from shellkeep.output.text import Stream
from shellkeep.quoting import join
from shellkeep.shell.framing import new_nonce
from shellkeep.targets.base import Completed

Sink = Callable[[Stream, bytes], None]

# A command's leftover child may write into the midst of a report. Its length shows that.
_MEASURED = 'out=$("$@") && printf "%s %s" "${#out}" "$out"'


def discard(stream: Stream, data: bytes) -> None:
    pass


@dataclass
class Turn:
    """From being sent until the worker reports its end or dies."""

    sink: Sink = discard
    nonce: str = field(default_factory=new_nonce)
    begun: bool = False
    """False at the end means that the command certainly never started, unless the link was lost."""
    status: int | None = None
    flags: str = ""
    state: bytes | None = None
    asides: dict[str, list[Completed]] = field(default_factory=dict)
    """Where the reports of our own programs go, by nonce."""
    ended: set[Stream] = field(default_factory=set)


@dataclass
class Errand:
    """A program that runs with none of the session's variables. It prints no NUL, and its errors are dropped."""

    argv: Sequence[str]
    variables: Sequence[str]
    nonce: str = field(default_factory=new_nonce)
    reports: list[Completed] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return bool(self.reports and self.reports[-1].exit_code)

    @property
    def output(self) -> bytes | None:
        """Without final newlines. None unless it succeeded, and was heard whole."""
        if not self.reports or self.failed:
            return None
        length, _, output = self.reports[-1].stdout.partition(b" ")
        return output if length == b"%d" % len(output) else None

    def words(self, turn: Turn) -> str:
        turn.asides[self.nonce] = self.reports
        return join([self.nonce, "-", "env", "-i", *self.variables, "sh", "-c", _MEASURED, "sh", *self.argv])


@dataclass
class Escort:
    before: Sequence[str]
    """A program and its arguments, if any. If it fails, the command is held back."""
    afterwards: str
    """The path of a script. If the link is lost, it is run with a file whose time is that of the loss."""
    reports: list[Completed] = field(default_factory=list)
    """Of each of the two that ended."""
    first: Errand | None = None
    """It comes before `before`, and holds the command back likewise."""
    last: Errand | None = None
    """It follows the command, if the shell lives on."""
    turn: Turn = field(default_factory=Turn)

    @property
    def held(self) -> bool:
        failed = (self.first and self.first.failed) or (self.before and self.reports and self.reports[0].exit_code)
        return bool(failed) and not self.turn.begun

    def around(self, turn: Turn, body: str) -> str:
        self.turn, self.reports = turn, turn.asides.setdefault(turn.nonce, [])
        first = f"__sk_aside {self.first.words(turn)} && " if self.first else ""
        last = f'; __sk_later "$?" {self.last.words(turn)} && \\:' if self.last else ""
        return f"if {first}__sk_escort {join([turn.nonce, self.afterwards, *self.before])}; then {body}{last}; fi"
