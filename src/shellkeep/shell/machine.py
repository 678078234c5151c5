"""A target, with what features need from it: warm shells, our own scripts, a few facts, and ending process trees."""

import asyncio
import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from shellkeep.errors import Overdue, TargetError
from shellkeep.quoting import join, to_name
from shellkeep.scripts import script
from shellkeep.shell.channel import Channel
from shellkeep.shell.login_path import ask_login_path, merged_path
from shellkeep.shell.reaper import Reaper
from shellkeep.shell.state import ShellState, parse_variables
from shellkeep.shell.turn import Escort
from shellkeep.targets.base import Completed as Completed
from shellkeep.targets.base import Target, link_lost, run_to_end
from shellkeep.tasks import Tasks

_SCRIPTS_AT_ONCE = 16
_WARM_SHELLS = 4
_WARM_SECS = 300
_WARM_ANSWER_SECS = 2
_KILL_ROUND_SECS = 10
_WIND_DOWN_SECS = 2
_WHOLE_SECS = 15


@dataclass(frozen=True)
class Facts:
    user: str
    home: str
    login_folder: str
    shell: str
    """The path of bash where there is one, else of sh."""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    stacks: str | None = None
    """The real path of the machine's `stacks`, if that is a folder."""


class Machine:
    """`outside` is the machine around a sandbox: only from there can one shell see the processes of another."""

    def __init__(
        self, target: Target, *, data_folder: str | None = None, outside: "Machine | None" = None, stacks: str = ""
    ) -> None:
        self.target = target
        self.outside = outside
        self.chores = Tasks()
        """Work that must be finished even if its caller is cancelled."""
        self._stacks = stacks
        self._ahead: dict[asyncio.Task[Channel | None], str | None] = {}
        self._given_data_folder = data_folder
        self._data_folder: str | None = None
        self._facts: Facts | None = None
        self._reaper: Reaper = outside._reaper if outside else Reaper(self._kill_round, self.chores)
        self._warm: dict[bool, dict[Channel, asyncio.TimerHandle]] = {False: {}, True: {}}
        self._slots = asyncio.Semaphore(_SCRIPTS_AT_ONCE)
        self._closed = False

    async def script(self, text: str, *arguments: str, stdin: bytes | None = None, timeout: float = 30) -> Completed:
        """Run one of our own POSIX sh scripts, with `arguments` as $1..., and collect its raw output.

        Raises TargetError if it cannot start or overruns `timeout`, and LinkLost if the target goes away.
        """
        argv = ["sh", "-c", text, "sh", *arguments]
        try:
            async with asyncio.timeout(timeout):
                if stdin is not None:
                    return await run_to_end(self.target, argv, stdin)
                async with self._slots:
                    return await self._run_warm(join(argv))
        except TimeoutError:
            raise Overdue(f"{self.target.label} did not answer within {timeout:g} s. Try again.") from None

    async def run_whole(self, text: str, escort: Escort, timeout: float) -> Completed | None:
        """Run shell text of our own that nothing may cut short, not even a cancel. None if its end was not heard."""

        async def see_through() -> Completed | None:
            channel = await self.borrow(prefer_bash=False)
            try:
                async with asyncio.timeout(timeout):
                    return await channel.run_whole(text, escort)
            except TimeoutError:
                await channel.abort()
                return None
            finally:
                self.give_back(channel, prefer_bash=False)

        work = self.chores.start(see_through())
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            await asyncio.wait([work], timeout=_WHOLE_SECS)  # so that the caller records what it did
            raise

    async def facts(self, *, anew: bool = False) -> Facts:
        if self._facts is None or anew:
            done, text = None, script(__file__, "facts")
            if self._warm[False]:
                # A warm shell in a paused container says nothing, where a new one fails with the cause.
                with contextlib.suppress(TargetError):
                    done = await self.script(text, self._stacks, timeout=_WARM_ANSWER_SECS)
                for channel in [] if done else [*self._warm[False], *self._warm[True]]:
                    self.retire(channel)
            done = done or await self.script(text, self._stacks)
            user, home, folder, shell, stacks, exported = to_name(done.stdout).split("\0")
            environment = ShellState(folder, parse_variables(exported)).values
            self._facts, self._data_folder = Facts(user, home, folder, shell, environment, stacks or None), None
        return self._facts

    async def adopt_login_path(self) -> None:
        """From now on, programs find what a login on this host would find."""
        async with Tasks() as tasks:
            asking = tasks.start(ask_login_path(self.target))
            environment = (await self.facts()).environment
            path = merged_path(environment, await asking)
        if path != environment.get("PATH"):
            self.target.path = path
            for channel in [*self._warm[False], *self._warm[True]]:
                await channel.set_path(path)
            await self.facts(anew=True)

    async def data_folder(self) -> str:
        """A private, lasting folder on the target for jobs, backups and checkpoints."""
        if self._data_folder is None:
            done = await self.script(script(__file__, "data_folder"), self._given_data_folder or "")
            if done.exit_code:
                raise TargetError(
                    f"No folder on {self.target.label} can hold Shellkeep's records. {self.storage_advice}"
                )
            self._data_folder = to_name(done.stdout)
        return self._data_folder

    @property
    def storage_advice(self) -> str:
        """What to do when the data folder takes nothing."""
        if given := self._given_data_folder:
            return f"Make {given} writable, with free space, or set state_dir (SHELLKEEP_STATE_DIR) to such a folder."
        return f"Make {self._data_folder or 'the home folder or /tmp'} writable, with free space."

    async def end_processes(self, tag: str, *, leader: int | None = None, hang_up: bool = False) -> list[int]:
        """End every process that carries `tag` in TAG_VARIABLE or is in `leader`'s session, and all their descendants.

        TERM, with HUP for the session if asked, then KILL after 1 s. Returns the survivors.
        """
        # Given up halfway, it could leave processes frozen.
        return await asyncio.shield(self.chores.start(self._reaper.end_family(tag, leader, hang_up=hang_up)))

    async def interrupt(self, channel: Channel, spared: Collection[int] = ()) -> list[int]:
        """End the channel's running command and its worker, keeping the output so far. Returns the survivors."""
        survivors: list[int] = []
        with contextlib.suppress(TargetError, TimeoutError):
            survivors = await self._reaper.interrupt(channel, spared, nested=self.outside is not None)
            async with asyncio.timeout(_WIND_DOWN_SECS):
                await channel.until(lambda: channel.worker_is_gone)
        if not channel.worker_is_gone:
            await channel.abort()
        return survivors

    @contextlib.contextmanager
    def expecting_session(self) -> Iterator[None]:
        """Start the shell for a `new_channel` within the block now, beside the round trips that come first."""

        async def start() -> Channel | None:
            with contextlib.suppress(TargetError):  # the login meets the same error
                return await Channel.open(self.target, prefer_bash=True)
            return None

        def retire(started: asyncio.Task[Channel | None]) -> None:
            if not started.cancelled() and not started.exception() and (channel := started.result()):
                self.retire(channel)

        self._ahead[starting := self.chores.start(start())] = self.target.path
        try:
            yield
        finally:
            if self._ahead.pop(starting, starting) is not starting:
                starting.cancel()
                starting.add_done_callback(retire)

    async def new_channel(self, *, prefer_bash: bool) -> Channel:
        """One that has had no worker yet."""
        if prefer_bash and self._ahead:
            starting, path = self._ahead.popitem()
            if channel := await starting:
                now = self.target.path
                if now and now != path:
                    await channel.set_path(now)
                if not channel.lost and (now == path or channel.shell_path == (await self.facts()).shell):
                    return channel
                self.retire(channel)
        return await Channel.open(self.target, prefer_bash=prefer_bash)

    async def borrow(self, *, prefer_bash: bool, wait: bool = True) -> Channel:
        """A shell that has run nothing but reads. Hand it to `give_back` or `retire`."""
        warm = self._warm[prefer_bash]
        while warm:
            channel, expiry = warm.popitem()
            expiry.cancel()
            if channel.has_worker:
                return channel
            self.retire(channel)
        channel = await Channel.open(self.target, prefer_bash=prefer_bash)
        await channel.start_worker(wait=wait)
        return channel

    def give_back(self, channel: Channel, *, prefer_bash: bool) -> None:
        warm = self._warm[prefer_bash]
        if self._closed or not channel.has_worker or len(warm) >= _WARM_SHELLS:
            self.retire(channel)
        else:
            warm[channel] = asyncio.get_running_loop().call_later(_WARM_SECS, self.retire, channel)

    def retire(self, channel: Channel) -> None:
        for warm in self._warm.values():
            if expiry := warm.pop(channel, None):
                expiry.cancel()
        self.chores.start(channel.close())

    def warm_up(self) -> None:
        """Have a shell ready for the next one-shot command."""

        async def prepare() -> None:
            with contextlib.suppress(TargetError):
                self.give_back(await self.borrow(prefer_bash=True), prefer_bash=True)

        if not self._closed and not self._warm[True]:
            self.chores.start(prepare())

    async def close(self) -> None:
        """Release the warm shells. The target stays open."""
        self._closed = True
        for channel in [*self._warm[False], *self._warm[True]]:
            self.retire(channel)
        await self.chores.wait()

    async def _kill_round(self, text: str) -> bytes:
        # It takes no slot and no argv, so that a kill gets through however busy and however long.
        async with asyncio.timeout(_KILL_ROUND_SECS):
            return (await self._run_warm(text)).stdout

    async def _run_warm(self, text: str) -> Completed:
        while True:
            channel = await self.borrow(prefer_bash=False, wait=False)
            try:
                done = await channel.run(text)
            except BaseException:
                self.chores.start(channel.abort())
                raise
            self.give_back(channel, prefer_bash=False)
            if done:
                return done
            if channel.turn.begun or channel.lost or not channel.worker_pid:
                raise link_lost(self.target)
