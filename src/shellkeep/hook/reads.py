"""The short way for a read: the pipeline's own steps of judging and deciding, with no engine around them.

It only ever lets a read pass. Anything else, and any doubt, goes to the pipeline.
"""

import os
import select
import signal
import sys
import time
from collections.abc import Coroutine, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from shellkeep.errors import Overdue, ShellkeepError
from shellkeep.gate.classify import Context, classify, classify_words
from shellkeep.gate.credentials import Credentials
from shellkeep.gate.policy import Allow, Rules, decide
from shellkeep.gate.user_rules import check_rules
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.hook.digest import SettingsDigest
from shellkeep.hook.events import ShellEvent
from shellkeep.probes.inspection import check
from shellkeep.probes.own_files import own_paths

T = TypeVar("T")

NO_FOLDER = "/(unknown folder)"
READ_SUMMARY = "left to the client to run"
_ZSH_DIFFERS = "the client's shell may be zsh, in which this text can mean more"


def classify_for_client(command: str, context: Context) -> Verdict:
    """Clients run commands in the user's own shell. What only zsh would run must not pass for a read."""
    verdict = classify(command, context)
    shell = context.variables.get("SHELL") or ("zsh" if sys.platform == "darwin" else "sh")
    wrapped = ("zsh", "-c", command)
    as_zsh = classify_words(wrapped, context).parts if shell.endswith("zsh") else ()
    if any(part.words == wrapped and part.risk is not Risk.READ for part in as_zsh):
        doubt = Part(command, Risk.CHANGE, _ZSH_DIFFERS, plain=False, hidden=True)
        return replace(verdict, parts=(*verdict.parts, doubt))
    return verdict


def let_read_pass(event: ShellEvent, digest: SettingsDigest, environ: Mapping[str, str]) -> bool:
    variables = {name: value for name, value in environ.items() if name not in digest.secret_variables}
    own = own_paths(digest.config, digest.state_dir, *digest.rule_files)
    context = Context(
        credentials=Credentials(digest.credential_patterns, digest.credential_exempt, own),
        variables=variables,
        folder=event.folder or NO_FOLDER,
        home=environ.get("HOME") or None,
        docker=digest.docker,
        rules=tuple(digest.rule_files),
    )
    try:
        check_rules(context.rules)
        verdict = classify_for_client(event.command, context)
        if verdict.risk is not Risk.READ or (digest.other_hosts_deny and any(part.remote for part in verdict.parts)):
            return False
        verdict, _ = _at_once(check(verdict, _Here(variables), context, check_git_config=True))
    except (ShellkeepError, OSError):
        return False
    rules = Rules("local", "changes", "changes", read_only=True, allow=(), deny=tuple(map(tuple, digest.deny)))
    if decide(verdict, rules) != Allow():
        return False
    if digest.audit and event.moment == "before" and os.fork() == 0:
        # Loading what masks secrets takes as long as all the rest, so the client does not wait for the log.
        try:
            for descriptor in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.setsid()
            _record(event, verdict, digest, environ)
        finally:
            os._exit(0)
    return True


def _record(event: ShellEvent, verdict: Verdict, digest: SettingsDigest, environ: Mapping[str, str]) -> None:
    from pathlib import Path

    from shellkeep.audit.log import AuditLog, login_name
    from shellkeep.output.redact import Redactor, is_secret_name

    secrets = (value for name, value in environ.items() if is_secret_name(name) or name in digest.secret_variables)
    log = AuditLog(Path(digest.state_dir, "audit"), max_bytes=digest.audit_log_mb << 20)
    record = log.call("hook", Redactor(secrets).about([event.command]).redact, client=event.client)
    record.locate(host="local", user=login_name(), folder=event.folder or NO_FOLDER, command=event.command)
    record.verdict(verdict.risk, verdict.reasons)
    record.started(required=False)
    record.finished(summary=READ_SUMMARY)
    log.close()


class _Stdout(NamedTuple):
    stdout: bytes


class _Here(NamedTuple):
    """Runs a probe on this machine. `subprocess` takes longer to load than most probes take to run."""

    variables: Mapping[str, str]

    async def script(self, text: str, *arguments: str, timeout: float = 10) -> _Stdout:
        return self._run(text, arguments, timeout)

    def _run(self, text: str, arguments: tuple[str, ...], timeout: float) -> _Stdout:
        deadline, chunks = time.monotonic() + timeout, list[bytes]()
        ours, theirs = os.pipe()
        streams: list[Any] = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in (0, 2)]
        streams.append((os.POSIX_SPAWN_DUP2, theirs, 1))
        argv = ["sh", "-c", text, "sh", *arguments]
        child = os.posix_spawn("/bin/sh", argv, self.variables, file_actions=streams, setpgroup=0)
        os.close(theirs)
        try:
            while select.select([ours], [], [], max(0, deadline - time.monotonic()))[0]:
                if not (chunk := os.read(ours, 1 << 16)):
                    return _Stdout(b"".join(chunks))
                chunks.append(chunk)
            os.killpg(child, signal.SIGKILL)
            raise Overdue("A probe did not finish in time.")
        finally:
            os.close(ours)
            os.waitpid(child, 0)


def _at_once(work: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that waits for nothing, and so needs no event loop."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise ShellkeepError("It needs an event loop.")
