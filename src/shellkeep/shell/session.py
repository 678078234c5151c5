"""A shell whose state outlives its commands, its own death and the link to its target."""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath

from shellkeep.errors import InvalidRequest, LinkLost, TargetError
from shellkeep.quoting import join, quote, to_bytes, to_name, to_text
from shellkeep.scripts import script
from shellkeep.shell.channel import Channel
from shellkeep.shell.hints import Hints, all_names, may_define_function
from shellkeep.shell.machine import Machine
from shellkeep.shell.outcome import Outcome, Stop, see_through, unknown_outcome
from shellkeep.shell.protocol import BASH, EXIT_HOOK
from shellkeep.shell.state import ShellState, parse_traps
from shellkeep.shell.turn import Escort, Sink, Turn

_KILLED = 137
_LASTING_FLAGS = "avx"  # we switch these off around our own work; -e and -u stay off

# As a condition, eval does not fire the ERR trap or trip `set -e` a second time for its last command. That is right
# only if both still work inside it, which depends on the version of bash.
_ERREXIT_WORKS_IN_CONDITION = r"(\builtin eval 'set -e; false; exit 0' && :) || echo yes"
_MANY_VARIABLES = 2000
_SEND_AGAIN = "Nothing ran: cd where you need to be, and send it again."
_LONGEST_PATH = 1023  # that every system can look up


class ShellSession:
    """Not for concurrent use: its owner runs one command at a time."""

    def __init__(self, machine: Machine, channel: Channel) -> None:
        self.machine = machine
        self.start = self.state = ShellState("/")
        self._channel = channel
        self._changed = self.state, frozenset[str]()
        self.status = 0
        self._flags = ""
        self._eval_suffix = ""
        self._not_carried: dict[str, None] = {}
        self._may_have_functions = False
        self._rebound = False
        self._notes: list[str] = []
        self._announced = False
        self._moved = ""
        self._closed = False
        self._scoped_traps: dict[str, str] = {}

    @classmethod
    async def open(cls, machine: Machine, folder: str | None = None, *, shell: str | None = None) -> "ShellSession":
        """`shell` is bash or sh. By default it is bash where there is one."""
        channel = await machine.new_channel(prefer_bash=shell != "sh")
        session = cls(machine, channel)
        try:
            if shell not in (None, channel.dialect.name):
                raise InvalidRequest(f"{channel.label} has no {shell} on its PATH. Install it, or leave out shell.")
            await channel.start_worker(wait=False)
            check = _ERREXIT_WORKS_IN_CONDITION if channel.dialect is BASH else ":"
            enter = ":" if folder is None else f"CDPATH= cd -P -- {_path(folder)} >/dev/null || echo closed"
            answers = (await channel.ask(f"{check}; {enter}", report="f")).split()
            if b"closed" in answers:
                raise InvalidRequest(f"The folder {folder} cannot be entered on {channel.label}. Name one that exists.")
            session._eval_suffix = r" && \builtin :" if answers else ""
            session.start = session._take_state()
        except BaseException:
            await channel.close()
            raise
        return session

    @property
    def shell(self) -> str:
        return self._channel.dialect.name

    @property
    def tag(self) -> str:
        return self._channel.tag

    @property
    def shell_path(self) -> str:
        return self._channel.shell_path

    @property
    def traps(self) -> dict[str, str]:
        return {**self.state.traps, **self._scoped_traps}

    @property
    def changed_variables(self) -> frozenset[str]:
        if self._changed[0] is not self.state:
            self._changed = self.state, self.state.changed_variables(self.start)
        return self._changed[1]

    @property
    def identity(self) -> object:
        """What steers a command without being named in it, as KUBECONFIG or dotglob do."""
        state = self.state
        exported = [variable.statement for variable in state.variables.values() if variable.exported]
        return exported, state.arguments, state.options, state.aliases, state.functions

    async def run(
        self,
        command: str,
        sink: Sink,
        stop: Stop,
        *,
        is_read: bool = False,
        may_detach: bool = False,
        escort: Escort | None = None,
    ) -> Outcome:
        """Run `command` once. With `may_detach`, what its children write later stays out of later commands."""
        hints = Hints.of(command, self.state.own_commands)
        # A command that opens descriptors needs the lasting streams, not a relay's.
        relay = hints.background or (may_detach and "open file descriptors" not in hints.not_carried)
        for attempt in range(3):
            await self._ensure_worker(bare=attempt == 2)
            if moved := self._moved:
                self._moved = ""
                if not is_read:  # it was meant for another folder, and could do real harm in this one
                    raise InvalidRequest(f"{moved} {_SEND_AGAIN}")
                self._notes.append(moved)
            if stop.done():
                return Outcome(stopped=True)
            channel, turn = self._channel, Turn(sink)
            await self._send(turn, command, hints, relay=relay, escort=escort, is_read=is_read)
            try:
                outcome = await see_through(self.machine, channel, stop, self.state.children)
            except LinkLost:
                outcome = await self._after_lost_link()
                break
            if turn.begun or outcome.stopped:
                self._record(turn, command, hints, outcome)
                await channel.release_relay()
                if (
                    channel.dialect is BASH
                    and channel.has_worker
                    and ((hints.functions and not is_read) or "trap" in command)
                ):
                    await self._read_scoped_traps()
                break
            # The shell says that it never started the command, so sending it again is no rerun.
            await channel.release_relay()
            if escort and escort.held:
                return outcome
            if (
                not is_read
                and channel.has_worker
                and await channel.ask(f"if {self._astray}; then \\command echo yes; fi")
            ):
                raise await self._return_to_folder()
            if not relay and channel.has_worker:
                await self.machine.interrupt(channel, self.state.children)
            relay = False
        else:
            raise TargetError("The session's shell no longer starts commands. Destroy the session and create another.")
        outcome.notes[:0], self._notes = self._notes, []
        return outcome

    async def rouse(self) -> None:
        """An empty line. A sleeping shell is slow to start on a command, and can wake while that is judged."""
        if self._channel.has_worker:
            await self._channel.send("\n")

    async def redefined(self, names: Collection[str]) -> set[str]:
        """Those of `names` that no longer run what they ran when the session began."""
        found = self.state.own_commands.intersection(names)
        unlisted = self._may_have_functions and self._channel.dialect is not BASH
        if not (names and (unlisted or self._rebound or "PATH" in self.changed_variables)):
            return set(found)
        await self._ensure_worker()
        values = f"__sk_first={quote(self.start.values.get('PATH', ''))}; \\command set -- {join(names)}"
        answer = await self._channel.ask(f"({values}\n{script(__file__, 'redefined')}\n)")
        return set(found).union(to_name(answer).split("\0")[1:-1])

    def prelude(self) -> str:
        """Shell text that gives another process this session's folder, variables and functions."""
        statements = self.state.restoration(self.start, with_traps=False)
        return f"cd -- {quote(self.state.folder)} || exit\n" + _each_by_itself(statements)

    async def close(self) -> list[int]:
        """End the shell and all that it started. Returns the survivors."""
        survivors: list[int] = []
        self._closed = True
        try:
            if not self._channel.lost:
                with contextlib.suppress(TargetError, TimeoutError):
                    survivors = await self.machine.end_processes(self._channel.tag)
                    await self._channel.close()
        finally:
            await self._channel.abort()
        return survivors

    @property
    def _astray(self) -> str:
        """A condition: the shell's folder was moved or replaced. Not if it is merely closed, or deleted."""
        builtin, folder = self._channel.dialect.builtin, quote(self.state.folder)
        if len(to_bytes(self.state.folder)) > _LONGEST_PATH:
            return f"{builtin} false"
        test = f"{builtin} test"
        lives_on = f'/bin/pwd -P >/dev/null 2>&1 || {test} "$?" != 1'
        return f"{test} ! . -ef {folder} && if {test} -e {folder}; then {test} -e .; else {lives_on}; fi"

    async def _return_to_folder(self) -> InvalidRequest:
        lost = self.state.folder
        self.state = replace(self.state, folder=await self._enter_nearest(lost))
        return InvalidRequest(
            f"The folder {to_text(lost)} is gone: it was moved or replaced while the shell was in it. The "
            f"session is now in {'the new ' if self.state.folder == lost else ''}{to_text(self.state.folder)}. "
            f"{_SEND_AGAIN}"
        )

    async def _enter_nearest(self, folder: str) -> str:
        cd = f"{self._channel.dialect.builtin} cd --"
        climb = " || ".join(f"{cd} {quote(str(each))}" for each in (folder, *PurePosixPath(folder).parents))
        return to_name(await self._channel.ask(f"{climb}; {self._channel.dialect.builtin} pwd")).removesuffix("\n")

    async def _send(
        self, turn: Turn, command: str, hints: Hints, *, relay: bool, escort: Escort | None, is_read: bool
    ) -> None:
        dialect = self._channel.dialect
        before = "" if self.state.exit_hook_set else f"{dialect.builtin} {self._exit_trap()}; "
        after = ""
        if hints.exit_trap:
            before, after = before + dialect.watch_exit_trap, dialect.unwatch_exit_trap
        # To list all its variables takes bash the square of their number. By name it does not.
        is_crowded = (
            dialect is BASH and hints.state and len(self.state.variables) + command.count("=") > _MANY_VARIABLES
        )
        if is_crowded and not (hints.functions or self.state.traps) and (names := all_names(command)):
            before += f"__sk_only=({' '.join(names | self.state.variables.keys())}); "
        begin = f"__sk_begin {turn.nonce} {self.status} {self._flags} && \\:"
        body = f"{before}{begin}; {dialect.evaluate(command)}{self._eval_suffix}"
        if not is_read:  # it was judged, previewed and saved by the folder's path
            body = f"if {self._astray}; then \\:; else {body}; fi"
        body = escort.around(turn, body) if escort else body
        unlisted = self._may_have_functions and dialect is not BASH
        saves = hints.state or unlisted or self.state.traps or not self.state.exit_hook_set
        report = "f" if hints.functions else "v" if saves else "d"
        await self._channel.begin(turn, body, report=report, after=after, relay=relay)
        if hints.may_stop_executing:
            await self._channel.send(")\n")  # a shell that only parses can still be ended by a syntax error

    def _record(self, turn: Turn, command: str, hints: Hints, outcome: Outcome) -> None:
        exit_trap = self.state.traps.get("EXIT")
        self._take_state()
        self.status = 124 if outcome.stopped else outcome.exit_code
        if turn.status is not None:
            self._flags = "".join(flag for flag in turn.flags if flag in _LASTING_FLAGS)
        if "?" in turn.flags:
            self._notes.append(
                f"The folder {to_text(self.state.folder)} is gone: it was deleted, moved or replaced while the shell "
                "was in it. Use cd with a full path."
            )
        if hints.state:
            self._rebound |= hints.rebinds
            self._may_have_functions |= may_define_function(command)
            self._not_carried |= dict.fromkeys(hints.not_carried)
            if hints.background:
                self._not_carried["the job list for $! and wait"] = None
        self._announced = not self._channel.has_worker
        if self._announced:
            traps = dict(self.state.traps)
            if outcome.stopped and exit_trap:
                traps.setdefault("EXIT", exit_trap)  # it has not fired, though dash has forgotten it
            elif not outcome.stopped and turn.state is not None:
                traps.pop("EXIT", None)  # it has fired, and must not fire again
            self.state = replace(self.state, traps=traps)
            cause = "The command was ended with its shell" if outcome.stopped else "The shell exited"
            if turn.state is None and hints.state:
                self._not_carried = {"this command's own changes to folder and variables": None} | self._not_carried
            self._note_new_shell(cause)

    async def _read_scoped_traps(self) -> None:
        """Bash hides these from a function, and so from the report of the state."""
        with contextlib.suppress(LinkLost):  # the next command finds that out
            self._scoped_traps = parse_traps(to_name(await self._channel.ask(r"\builtin trap -p ERR DEBUG RETURN")))

    def _take_state(self) -> ShellState:
        turn = self._channel.turn
        if turn.state is not None:
            self.state = self.state.updated(turn.state, turn.nonce)
        return self.state

    def _note_new_shell(self, cause: str) -> None:
        lost = list(self._not_carried)
        if self._may_have_functions and self._channel.dialect is not BASH:
            lost.append("functions, which this shell cannot list")
            self._may_have_functions = False
        self._not_carried.clear()
        note = f"{cause}; a new shell carries on with the same folder and variables."
        self._notes.append(f"{note} Not carried over: {'; '.join(lost)}." if lost else note)

    async def _after_lost_link(self) -> Outcome:
        lost = self._channel
        self._announced = False
        if await lost.exit_code() != _KILLED:
            raise unknown_outcome(lost)
        # Something killed the supervisor too. If the target is still there, that is all that happened.
        try:
            await self._ensure_worker(cause="The shell was killed")
        except TargetError as error:
            raise unknown_outcome(lost, str(error)) from None
        self.status = _KILLED
        return Outcome(_KILLED)

    async def _ensure_worker(self, *, bare: bool = False, cause: str = "") -> None:
        if self._closed:
            raise InvalidRequest("The session has ended, so nothing ran. Create another.")
        if self._channel.has_worker:
            return
        if self._channel.lost:
            old = self._channel
            await old.abort()
            self._channel = await Channel.open(self.machine.target, prefer_bash=old.dialect is BASH)
            cause = cause or f"The link to {old.label} was lost, perhaps by a restart, and a new one is open"
            with contextlib.suppress(TargetError, TimeoutError):
                await self.machine.end_processes(old.tag)
                await self.machine.script('rm -rf "$1"', old.folder)
        if cause or not self._announced:
            self._note_new_shell(cause or "The shell had ended")
        self._announced = False
        await self._channel.start_worker()
        await self._restore(bare=bare)

    async def _restore(self, *, bare: bool) -> None:
        wanted = replace(self.state, traps=self.traps)
        statements = [] if bare else [self._exit_trap(), *wanted.restoration(self.start, with_traps=True)]
        if bare:
            self._notes.append("The session's variables and functions kept its shell from working, and were dropped.")
            wanted = replace(self.start, folder=wanted.folder)
        folder = await self._enter_nearest(wanted.folder)
        if folder != wanted.folder:
            self._moved = f"The folder {to_text(wanted.folder)} is gone; the session is now in {to_text(folder)}."
        self.state = replace(
            wanted, traps={} if bare else self.state.traps, folder=folder, children=frozenset(), exit_hook_set=True
        )
        await self._channel.ask(_each_by_itself(statements) + "\\:")

    def _exit_trap(self) -> str:
        return f"trap -- {quote(EXIT_HOOK + self.state.traps.get('EXIT', ''))} EXIT"


def _each_by_itself(statements: list[str]) -> str:
    return "".join(f"\\command eval {quote(statement)} >/dev/null 2>&1\n" for statement in statements)


def _path(folder: str) -> str:
    """A folder as a shell word, with a leading ~ left for the target to expand."""
    return '"$HOME"' + quote(folder[1:]) if folder == "~" or folder.startswith("~/") else quote(folder)
