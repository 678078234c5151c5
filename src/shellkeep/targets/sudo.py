"""Processes as root, through the `sudo` of another target."""

import re
import secrets
from collections.abc import Sequence

from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.quoting import to_bytes
from shellkeep.scripts import script
from shellkeep.targets.base import Process, Target, TerminalSize
from shellkeep.targets.handshake import Handshake, NotStarted
from shellkeep.targets.secret import Secret

_SETTING = "the host's sudo_password_env or sudo_password_command"
_WRONG = "sudo on {host} rejected the password as wrong. Correct " + _SETTING + "."
# What sudo or sudo-rs says, and what we make of it.
_FAILURES = (
    (r"sudo is not installed", "sudo is not installed on {host}. Install it, or log in as root."),
    (
        r"not in the sudoers|not allowed to|may not run sudo|can't do that",
        "The login user on {host} is not allowed to run a shell with sudo. Grant that in sudoers, or log in as root.",
    ),
    (r"incorrect password|incorrect authentication|authentication failed", _WRONG),
    (
        r"password is required|authentication is required",
        "sudo on {host} needs a password, and none is set. Set " + _SETTING + ".",
    ),
    (r"must have a tty", "sudo on {host} insists on a terminal. Turn off requiretty in sudoers for the login user."),
)


class SudoTarget(Target):
    def __init__(self, inner: Target, password: Secret | None = None) -> None:
        self._inner = inner
        self._password = password
        self.label = f"{inner.label} as root"

    async def spawn(self, argv: Sequence[str], *, terminal: TerminalSize | None = None) -> Process:
        if terminal:
            raise InvalidRequest("A terminal cannot start as root. Open one as the login user, and run sudo in it.")
        handshake = Handshake(argv)
        prompt = f"[{secrets.token_hex(8)}]" if self._password else ""
        answered = False

        async def answer_once(hop: Process, noise: bytes) -> None:
            # The password goes out only when sudo asks, and the program's input only once sudo is through.
            nonlocal answered
            prompts = noise.count(prompt.encode())
            if prompts > 1:
                raise TargetError(self._rejected())
            if prompts and not answered:
                answered = True
                await hop.write(await self._password_line())

        become_root = ["sh", "-c", script(__file__, "become_root"), "sh", prompt]
        hop = await self._inner.spawn([*become_root, "sh", *handshake.sh_arguments])
        try:
            return await handshake.complete(hop, answer_once if prompt else None)
        except NotStarted as failure:
            failure.noise = failure.noise.replace(prompt, "")
            raise TargetError(self._explain(failure)) from None

    async def _password_line(self) -> bytes:
        assert self._password
        password = await self._password.reveal()
        if re.search(r"[\r\n\0]", password):
            raise TargetError(f"The sudo password for {self._inner.label} is not one line. Correct {_SETTING}.")
        return to_bytes(password + "\n")

    def _rejected(self) -> str:
        if self._password:
            self._password.forget()
        return _WRONG.format(host=self._inner.label)

    def _explain(self, failure: NotStarted) -> str:
        host = self._inner.label
        if failure.exit_code is None and not failure.stalled:
            return f"The link to {host} was lost before anything ran as root. Try again."
        if message := failure.meaning(_FAILURES):
            return self._rejected() if message is _WRONG else message.format(host=host)
        outcome = "did not answer in time" if failure.stalled else "failed"
        return f"sudo on {host} {outcome} ({failure.detail}). Check `sudo true` there."
