"""A target, with what features need from it: warm shells, our own scripts, a few facts, and ending process trees."""

import asyncio
import contextlib
from collections.abc import Collection, Coroutine, Mapping
from dataclasses import dataclass, field

from shellkeep.errors import LinkLost, TargetError
from shellkeep.quoting import join, quote, to_name
from shellkeep.shell.channel import Channel, Sink, Turn
from shellkeep.shell.reaper import Reaper
from shellkeep.shell.state import ShellState, parse_variables
from shellkeep.targets.base import Target, drain

_SCRIPTS_AT_ONCE = 16
_WARM_SHELLS = 4
_WARM_SECS = 300
_WARM_ANSWER_SECS = 2
_KILL_ROUND_SECS = 10
_WIND_DOWN_SECS = 2

_FACTS = r"""printf '%s\000' "$(id -un 2>/dev/null || id -u)" "$HOME" "$PWD" "$(command -v bash || command -v sh)"
export -p"""
# A folder under a shared one counts only if it is ours: anyone could have made it first.
_DATA_FOLDER = """umask 077
usable() { mkdir -p "$1" 2>/dev/null && [ -O "$1" ] && [ -w "$1" ] && printf %s "$1" && exit; }
[ -z "$1" ] || { usable "$1"; exit 1; }
case ${XDG_STATE_HOME:-$HOME} in /*) usable "${XDG_STATE_HOME:-$HOME/.local/state}/shellkeep";; esac
for shared in /var/tmp /tmp /dev/shm; do
  folder=$shared/shellkeep-$(id -u); [ -L "$folder" ] || usable "$folder"
done
exit 1"""


@dataclass(frozen=True)
class Completed:
    exit_code: int
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True)
class Facts:
    user: str
    home: str
    login_folder: str
    shell: str
    """The path of bash where there is one, else of sh."""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)


class Machine:
    """`outside` is the machine around a sandbox: only from there can one shell see the processes of another."""

    def __init__(self, target: Target, *, data_folder: str | None = None, outside: "Machine | None" = None) -> None:
        self.target = target
        self.outside = outside
        self._given_data_folder = data_folder
        self._data_folder: str | None = None
        self._facts: Facts | None = None
        self._reaper: Reaper = outside._reaper if outside else Reaper(self._kill_round)
        self._warm: dict[bool, dict[Channel, asyncio.TimerHandle]] = {False: {}, True: {}}
        self._slots = asyncio.Semaphore(_SCRIPTS_AT_ONCE)
        self._chores: set[asyncio.Task[None]] = set()
        self._closed = False

    async def script(self, text: str, *arguments: str, stdin: bytes | None = None, timeout: float = 30) -> Completed:
        """Run one of our own POSIX sh scripts, with `arguments` as $1..., and collect its raw output.

        Raises TargetError if it cannot start or overruns `timeout`, and LinkLost if the target goes away.
        """
        argv = ["sh", "-c", text, "sh", *arguments]
        try:
            async with asyncio.timeout(timeout):
                if stdin is not None:
                    return await self._run_with_input(argv, stdin)
                async with self._slots:
                    return await self._run_warm(join(argv))
        except TimeoutError:
            raise TargetError(f"{self.target.label} did not answer within {timeout:g} s. Try again.") from None

    async def facts(self, *, anew: bool = False) -> Facts:
        if self._facts is None or anew:
            done = None
            if self._warm[False]:
                # A warm shell in a paused container says nothing, where a new one fails with the cause.
                with contextlib.suppress(TargetError):
                    done = await self.script(_FACTS, timeout=_WARM_ANSWER_SECS)
                for channel in [] if done else [*self._warm[False], *self._warm[True]]:
                    self.retire(channel)
            user, home, folder, shell, exported = to_name((done or await self.script(_FACTS)).stdout).split("\0")
            environment = ShellState(folder, parse_variables(exported)).values
            self._facts, self._data_folder = Facts(user, home, folder, shell, environment), None
        return self._facts

    async def data_folder(self) -> str:
        """A private, lasting folder on the target for jobs, backups and checkpoints."""
        if self._data_folder is None:
            done = await self.script(_DATA_FOLDER, self._given_data_folder or "")
            if done.exit_code:
                raise TargetError(
                    f"No folder on {self.target.label} can hold Shellkeep's records. Free some space, or make "
                    f"{self._given_data_folder or 'the home folder or /tmp'} writable."
                )
            self._data_folder = to_name(done.stdout)
        return self._data_folder

    async def end_processes(self, tag: str, *, roots: Collection[int] = ()) -> list[int]:
        """End every process that carries `tag` in TAG_VARIABLE, the `roots`, and all their descendants.

        TERM, then KILL after 1 s. Returns the survivors.
        """
        return await self._reaper.end_family(tag, roots)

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

    async def borrow(self, *, prefer_bash: bool) -> Channel:
        """A shell that has run nothing but reads. Hand it to `give_back` or `retire`."""
        warm = self._warm[prefer_bash]
        while warm:
            channel, expiry = warm.popitem()
            expiry.cancel()
            if channel.has_worker:
                return channel
            self.retire(channel)
        channel = await Channel.open(self.target, prefer_bash=prefer_bash)
        await channel.start_worker()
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
        self._in_background(channel.close())

    def warm_up(self) -> None:
        """Have a shell ready for the next one-shot command."""

        async def prepare() -> None:
            with contextlib.suppress(TargetError):
                self.give_back(await self.borrow(prefer_bash=True), prefer_bash=True)

        if not self._closed and not self._warm[True]:
            self._in_background(prepare())

    async def close(self) -> None:
        """Release the warm shells. The target stays open."""
        self._closed = True
        for channel in [*self._warm[False], *self._warm[True]]:
            self.retire(channel)
        while self._chores:
            await asyncio.wait(self._chores)

    def _in_background(self, chore: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)

    async def _kill_round(self, script: str, argument: str) -> bytes:
        # It takes no slot and no argv, so that a kill gets through however busy and however long.
        async with asyncio.timeout(_KILL_ROUND_SECS):
            return (await self._run_warm(f"(set -- {quote(argument)}; {script})")).stdout

    async def _run_warm(self, line: str) -> Completed:
        output = {"stdout": bytearray(), "stderr": bytearray()}
        sink: Sink = lambda stream, data: output[stream].extend(data)  # noqa: E731
        while True:
            channel, turn = await self.borrow(prefer_bash=False), Turn(sink)
            try:
                await channel.begin(turn, f"__sk_begin {turn.nonce} 0; {{ {line}\n}} {channel.dialect.back}")
                await channel.finished()
            except BaseException:
                self._in_background(channel.abort())
                raise
            self.give_back(channel, prefer_bash=False)
            if turn.status is not None:
                return Completed(turn.status, bytes(output["stdout"]), bytes(output["stderr"]))
            if turn.begun or channel.lost:
                raise self._link_lost()

    async def _run_with_input(self, argv: list[str], stdin: bytes) -> Completed:
        async def send() -> None:
            await process.write(stdin)
            process.close_stdin()

        process = await self.target.spawn(argv)
        try:
            stdout, stderr, _ = await asyncio.gather(drain(process.stdout), drain(process.stderr), send())
            code = await process.wait()
        finally:
            await process.close()
        if code is None:
            raise self._link_lost()
        return Completed(code, stdout, stderr)

    def _link_lost(self) -> LinkLost:
        return LinkLost(f"The link to {self.target.label} was lost. Check what state things are in, then try again.")
