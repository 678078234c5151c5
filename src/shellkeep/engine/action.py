"""What a tool wants done, and where. An action describes itself; the pipeline decides whether it runs."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from shellkeep.engine.call import Call
from shellkeep.engine.execution import Charge, Execution, Receipt
from shellkeep.engine.housekeeping import Housekeeping
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.engine.sessions import Session
from shellkeep.engine.terms import Terms
from shellkeep.errors import InvalidRequest
from shellkeep.gate.footprint import Footprint, footprint
from shellkeep.gate.policy import Allow, Rules
from shellkeep.gate.verdict import Part, Remote, Risk, Verdict
from shellkeep.output.budget import Budget
from shellkeep.output.redact import Redactor
from shellkeep.shell.outcome import Stop
from shellkeep.shell.session import ShellSession

if TYPE_CHECKING:
    from shellkeep.engine.undoing.recording import Recording

T = TypeVar("T")


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    remotes: Mapping[Remote, Rules] | None = None
    """The configured hosts that it reaches by itself."""
    secrets: Sequence[str] = ()
    """Values that it assigns, or might come across in credential files."""
    notes: Sequence[str] = ()
    complaint: str | None = None
    """The target shell's, if the text is not valid."""
    objection: str | None = None
    """Why it must not run, whatever the rules."""
    prints_secrets: bool = False
    """Its output comes from a secret store."""
    guard: Sequence[str] = ()
    """A check that travels with it, to save a round trip. If that fails, it is held back and judged in full."""


@dataclass(frozen=True)
class Permit:
    """Made by the pipeline alone, for an action that is allowed and on record."""

    call: Call
    allowed: Allow
    judgement: Judgement
    redactor: Redactor
    receipt: Receipt
    stop: Stop
    recording: "Recording | None" = None


@dataclass(kw_only=True, eq=False)
class Action(ABC, Generic[T]):
    route: Route
    rules: Rules
    session: Session | None = None
    folder: str = ""
    """By default the place's own."""
    timeout: float | None = None
    reached: Place | None = None
    """The end of the route, if the tool has been there already."""
    narrows: bool = False
    """It only ends the caller's own work, which must wait neither for a yes nor for the log."""
    in_person: bool = False
    """A person's own: they are always asked, and no pause holds them back."""
    keeps_copies: bool = True
    place: Place = field(init=False)
    judged_on: tuple[Terms, ...] = field(init=False, default=())
    housekeeping: Housekeeping = field(init=False, default_factory=Housekeeping)

    sure_change: ClassVar[str] = ""
    """Why it is a change whatever its place holds, if it is one."""
    saves_itself: ClassVar[bool] = False
    """It takes a checkpoint of all that it changes, and puts that on its receipt."""
    saves_any_size: ClassVar[bool] = False
    goes_on: ClassVar[bool] = False
    """Its work outlasts `run`, so its change is closed just before the reply."""
    runs_text: ClassVar[bool] = False
    """Whether it hands a caller's text to a shell, which may then change more than the text names."""
    alike_everywhere: ClassVar[bool] = False
    """Whether its preview is the same on any host, so that a yes can cover one that has not answered yet."""

    @property
    @abstractmethod
    def shown(self) -> str:
        """What the log calls it."""

    @abstractmethod
    async def judge(self, call: Call) -> Judgement:
        """It may look at the place, and changes nothing."""

    @abstractmethod
    async def run(self, permit: Permit) -> T: ...

    async def outline(self, call: Call) -> Verdict:
        """What can be told before the place is reached."""
        return Verdict((Part(self.shown, Risk.CHANGE, self.sure_change),) if self.sure_change else ())

    @property
    def as_root(self) -> bool:
        """Whether any of it is done as root."""
        return self.route.as_root

    @property
    def terms(self) -> tuple[Terms, ...]:
        """What the settings now say of each host that it works on."""
        return (self.route.host.terms,)

    @property
    def shell(self) -> ShellSession | None:
        """The one whose state gives its text a meaning."""
        return None

    @property
    def redactor(self) -> Redactor:
        return self.session.redactor if self.session else self.place.redactor

    @property
    def commands(self) -> Sequence[str]:
        """The caller's shell text in it, where a mask may cover a literal value and never syntax."""
        return ()

    @property
    def identity(self) -> object:
        """What decides its meaning, beside the call's arguments and its place. A yes holds while this is the same."""
        return None

    @property
    def blocks(self) -> Mapping[str, str | None]:
        """What a preview quotes whole, by heading."""
        return {}

    @property
    def workspace_root(self) -> str | None:
        return self.session.root if self.session and self.session.workspace else None

    @property
    def without_copies(self) -> str | None:
        """What its caller is told, if it must not run when what it replaces cannot be saved."""
        return None

    @property
    def shows_keys_only(self) -> bool:
        """Whether the diff of its change must leave values out."""
        return False

    @property
    def applied_with(self) -> str | None:
        """The command that puts what it writes to use."""
        return None

    @property
    def is_job(self) -> bool:
        return False

    @property
    def takes_escort(self) -> bool:
        """Whether `run` passes its recording's escort to a shell that can reach the records."""
        return False

    @property
    def brings_git_settings(self) -> bool:
        """Whether a tree that it writes holds a repository's hooks or settings, where its save cannot see that."""
        return False

    async def before_save(self) -> None:
        """A last look at what it replaces, which may be long after it was judged."""

    def footprint(self, verdict: Verdict) -> Footprint:
        """What is saved before it runs."""
        return footprint(self.housekeeping.rest_of(verdict))

    async def effects(self, call: Call, verdict: Verdict) -> list[str]:
        """What a preview says would happen."""
        return []

    def invalid(self, call: Call, complaint: str) -> T:
        raise InvalidRequest(f"The command is not valid, so nothing ran: {complaint.strip()}")

    async def attend(self, permit: Permit, work: Callable[[], Awaitable[T]]) -> T:
        """See `work` through, which is `run` with the pipeline's steps around it."""
        return await work()


@dataclass(kw_only=True, eq=False)
class Slow(Action[T]):
    """It runs in a task of its own, and goes on as a job if it outlasts the time for a reply."""

    budget: Budget | None = None
    blocking: bool = False
    """The reply waits for its end instead."""
    execution: Execution[T] = field(init=False)

    holds_session: ClassVar[bool] = False
    """Whether the session's next call waits for its end."""

    @abstractmethod
    def meanwhile(self) -> T:
        """The reply once it has become a job."""

    async def attend(self, permit: Permit, work: Callable[[], Awaitable[T]]) -> T:
        call, executions = permit.call, permit.call.core.executions
        charge = Charge(self.shown, self.route, self.place, call.record, permit.redactor, permit.receipt, permit.stop)
        self.execution = execution = Execution[T](charge, call.core.store, self.budget)
        call.record_is_open = False
        call.lift_limit()
        executions.start(execution, execution.carry_out(work, self.timeout, call.slots))
        if self.session and self.holds_session:
            self.session.current = execution
        if await execution.wait(None if self.blocking else call.time_left, call.caller.progress):
            return execution.result()
        executions.make_job(execution)
        return permit.receipt.stamp(self.meanwhile(), permit.redactor)


@dataclass(kw_only=True, eq=False)
class Operation(Action[T]):
    """A small step of Shellkeep's own, whose risk the tool knows."""

    part: Part
    work: Callable[[Permit], Awaitable[T]]

    @property
    def shown(self) -> str:
        return self.part.text

    async def judge(self, call: Call) -> Judgement:
        return Judgement(Verdict((self.part,)))

    async def run(self, permit: Permit) -> T:
        return await self.work(permit)
