"""Processes in a container, through the `docker` program of another target."""

import asyncio
import re
import shlex
from collections.abc import Awaitable, Callable, Sequence

from shellkeep.errors import InvalidRequest, SettingsError, TargetError
from shellkeep.targets.base import Process, Reader, Target, TerminalSize
from shellkeep.targets.handshake import Handshake, NotStarted, Wrapped
from shellkeep.targets.local import LocalTarget

_NAME = r"/?[A-Za-z0-9][A-Za-z0-9_.-]{0,254}"
_KILLED = 137
_PROBE_SECS = 5.0
_LINGER_SECS = 3.0  # Podman can die of a closed output first, which leaves the shell in the container waiting for good
# Docker holds back the first key of this sequence, Ctrl-P by default, and has no way to turn it off.
_DETACH_KEYS = "--detach-keys=ctrl-^,ctrl-_,ctrl-^,ctrl-_,ctrl-^"

_DAEMON_AWAY = r"cannot connect to|failed to connect to|unable to connect to|error during connect|daemon running"
# What Docker or Podman says, and what we make of it.
_FAILURES = (
    (r"no such container|no container with", "There is no container {name} on {host}. `docker ps -a` lists them."),
    (r"is paused", "Container {name} on {host} is paused. Resume it with `docker unpause {name}`."),
    (r"is restarting", "Container {name} on {host} keeps restarting. `docker logs {name}` may say why."),
    (
        r"is not running|on running containers|stopped (container|state)|container that has stopped",
        "Container {name} on {host} is stopped: it is not running. Start it with `docker start {name}`.",
    ),
    (
        r"executable file.* not found",
        "Container {name} on {host} has no shell (sh), which this call needs. "
        "Use docker_cli with `exec`, `logs`, `cp` or `inspect` instead.",
    ),
    (r"unable to find (user|group)", "Container {name} on {host} has no user {user}. Name another, or a numeric id."),
    (
        r"permission denied.*(daemon|docker api|\.sock)|\.sock.*permission denied",
        "Permission denied on the Docker daemon's socket on {host}. Add the login user to the docker group.",
    ),
    (_DAEMON_AWAY, "The Docker daemon on {host} is out of reach ({detail}). Start it, or check the Docker context."),
    (
        r"^env: .*no such file",
        "Docker is not installed on {host}: {program} was not found. Install it, or name it in the `docker` setting.",
    ),
)


class DockerTarget(Target):
    def __init__(self, inner: Target, container: str, *, program: str = "docker", user: str | None = None) -> None:
        if not re.fullmatch(_NAME, container):
            raise InvalidRequest(f"{container[:80]!r} is not a container's name or id. `docker ps` lists them.")
        if user and not re.fullmatch(r"[\w.@$:-]{1,256}", user):
            raise InvalidRequest(f"{user[:80]!r} is not a user. Give a name or an id, with an optional :group.")
        self._inner = inner
        self._container = container
        self._program = program_words(program)
        self._user = user
        self.label = f"container {container}" + ("" if isinstance(inner, LocalTarget) else f" on {inner.label}")

    async def spawn(self, argv: Sequence[str], *, terminal: TerminalSize | None = None) -> Process:
        handshake = Handshake(argv, terminal, linger_secs=_LINGER_SECS)
        options = ["--tty", _DETACH_KEYS] if terminal else []
        if self._user:
            options.append(f"--user={self._user}")
        # With `env` in front, a missing program looks the same on every inner target.
        command = ["env", *self._program, "exec", "--interactive", *options, self._container, "sh"]
        hop = await self._inner.spawn([*command, *handshake.sh_arguments], terminal=terminal)
        try:
            return _ContainerProcess(await handshake.complete(hop, _fail_early if terminal else None), self._answers)
        except NotStarted as failure:
            raise TargetError(self._explain(failure)) from None

    async def _answers(self) -> bool:
        try:
            async with asyncio.timeout(_PROBE_SECS):
                probe = await self.spawn(["true"])
        except (TargetError, TimeoutError):
            return False
        await probe.close()
        return True

    def _explain(self, failure: NotStarted) -> str:
        name, host = self._container, self._inner.label
        if failure.stalled:
            return f"The Docker daemon on {host} did not answer in time. Check it with `docker info`."
        if failure.exit_code is None:
            return f"The link to {host} was lost before anything ran in container {name}. Try again."
        if message := failure.meaning(_FAILURES):
            return message.format(
                name=name, host=host, user=self._user, program=self._program[0], detail=failure.detail
            )
        return f"Docker on {host} could not start a shell in {name} ({failure.detail}). Check `docker ps -a`."


async def _fail_early(_hop: Process, noise: bytes) -> None:
    """After a failed start on a terminal, `docker exec` goes on trying to resize it for 10 s."""
    failure = NotStarted(noise, exit_code=1)
    if noise.endswith(b"\n") and failure.meaning(_FAILURES):
        raise failure


def program_words(program: str, setting: str = "docker") -> list[str]:
    """The words of the `docker` setting, such as "podman" or "docker --context nas"."""
    try:
        if words := shlex.split(program):
            return words
    except ValueError:
        pass
    raise SettingsError(f'The {setting} setting {program!r} is not a command. Write it like "{setting}".')


class _ContainerProcess(Wrapped):
    """Tells the program's exit code from the one that `docker exec` gives when the container or daemon goes away."""

    def __init__(self, inner: Process, container_answers: Callable[[], Awaitable[bool]]) -> None:
        self._errors = _Remembering(inner.stderr)
        super().__init__(inner, stderr=self._errors)
        self._container_answers = container_answers
        self._lost: bool | None = None

    async def wait(self) -> int | None:
        code = await super().wait()
        if self._lost is None:
            last_words = self._errors.last.decode("ascii", "replace")
            doubtful = code == _KILLED or (code and re.search(_DAEMON_AWAY, last_words, re.IGNORECASE))
            self._lost = bool(doubtful) and not await self._container_answers()
        return None if self._lost else code


class _Remembering:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.last = b""

    async def read(self) -> bytes:
        chunk = await self._reader.read()
        self.last = (self.last + chunk[-512:])[-512:]
        return chunk
