"""All that a person can do about an agent's calls, from a terminal or the control page. Each act is logged."""

import asyncio
import difflib
import re
import time
from contextlib import AbstractContextManager
from typing import Self

from shellkeep.audit.log import AuditLog, Value, login_name
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.gate.standing import EVERY_HOST, Grant
from shellkeep.gate.verdict import Risk
from shellkeep.output.redact import Redactor
from shellkeep.quoting import split_words, to_text, visible
from shellkeep.requests.controls import LONGEST_GRANT_SECS, Controls
from shellkeep.requests.listeners import listening
from shellkeep.requests.tickets import VALID_SECS, State, Ticket, Tickets
from shellkeep.settings import LOCAL, Settings
from shellkeep.targets.inventory import with_inventory

REASON_CHARACTERS = 1000
CHANGED = "That request has changed since it was shown. Read it again, then answer."
_END_TAKEN_WITHIN_SECS = 2


class Desk:
    def __init__(self, settings: Settings, route: str) -> None:
        state = settings.state_dir
        self._settings = settings
        self._route = route
        self._who = login_name()
        self._redact = Redactor([]).redact
        self._audit = AuditLog(state / "audit", max_bytes=settings.audit_log_mb << 20, enabled=settings.audit)
        self._tickets = Tickets(state, self._audit, lasting=True)
        self._controls = Controls(state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._audit.close()

    def waiting(self) -> list[Ticket]:
        return self._tickets.waiting()

    def get(self, id: str) -> Ticket:
        if ticket := self._tickets.get(id.strip().strip("[]").lower()):
            return ticket
        raise InvalidRequest(
            f"No call waits under that id. A request lasts {VALID_SECS // 60} minutes: "
            "see `shellkeep approve --list`, or have the agent repeat its call."
        )

    def answerable(self, id: str) -> Ticket:
        """One that waits, or whose no can be taken back."""
        if (ticket := self.get(id)).state not in (State.WAITING, State.DECLINED):
            raise ShellkeepError(outcome(ticket))
        return ticket

    def check_unchanged(self, shown: Ticket) -> None:
        now = self._tickets.reread(shown)
        if now.state is not shown.state:
            raise ShellkeepError(outcome(now))
        if now.seal != shown.seal:
            raise ShellkeepError(CHANGED)

    def listening(self) -> AbstractContextManager[None]:
        """While this is held, calls wait for their answer."""
        return listening(self._settings.state_dir)

    def approve(self, id: str, seal: str | None = None, *, overrule: bool = False) -> Ticket:
        """`seal` is that of the request as it was shown. With `overrule`, it also takes back a no."""
        return self._answer(id, seal, State.APPROVED, None, overrule)

    def decline(self, id: str, reason: str | None = None, seal: str | None = None, *, overrule: bool = False) -> Ticket:
        """With `overrule`, it also takes back a yes that is not used yet."""
        reason = to_text(reason or "").strip()
        if len(reason) > REASON_CHARACTERS:
            raise InvalidRequest(f"The reason is over {REASON_CHARACTERS:,} characters. Give a shorter one.")
        return self._answer(id, seal, State.DECLINED, self._redact(reason) or None, overrule)

    def grant(
        self, host: str, secs: float, risk: str = "change", command: str | None = None, root: bool = False
    ) -> Grant:
        risk = risk.strip().lower()
        if risk not in (Risk.CHANGE, Risk.DESTRUCTIVE):
            raise InvalidRequest("A grant's risk is change or destructive. Choose one.")
        if not 0 < secs <= LONGEST_GRANT_SECS:
            raise InvalidRequest("A grant lasts for more than no time and at most 30 days. For longer, use `allow`.")
        if command is not None and not split_words(command):
            raise InvalidRequest("The grant's command is empty. Give the words that it starts with, or leave it out.")
        if command and {"&&", "||", "|", ";", "&"} & set(command.split()):
            raise InvalidRequest("A grant is for one command. Give one for each.")
        if root and command is None:
            raise InvalidRequest("--root needs --command: say which command may run as root.")
        grant = self._controls.grant(self._host(host), secs, Risk(risk), command and command.strip(), root)
        self._log(
            "granted", grant=grant.id, host=grant.host, risk=risk, command=command, root=root, expires=grant.expires
        )
        return grant

    def grants(self) -> list[Grant]:
        return list(self._controls.standing().grants)

    def revoke(self, id: str) -> list[Grant]:
        id = id.strip().lower()
        revoked = [grant for grant in self.grants() if id in ("all", grant.id) and self._controls.revoke(grant)]
        if not revoked and id != "all":
            raise InvalidRequest("No grant has that id; it may have run out. `shellkeep grants` lists them.")
        for grant in revoked:
            self._log("revoked", grant=grant.id)
        return revoked

    def pause(self, host: str | None = None) -> None:
        name = EVERY_HOST if host in (None, EVERY_HOST) else self._host(host or "")
        self._controls.pause(name.lower())
        self._log("paused", host=None if name == EVERY_HOST else name)

    def resume(self, host: str | None = None) -> list[str]:
        """With no host, it ends every pause. Gives those that it ended."""
        paused, name = self.paused(), (host or "").strip().lower()
        if host is not None and name != EVERY_HOST and name not in paused:
            groups = [f"@{group}".lower() for group in self._groups(self._host(host))]
            if wider := next((each for each in (EVERY_HOST, *groups) if each in paused), None):
                command = "shellkeep resume" if wider == EVERY_HOST else f"shellkeep resume {wider}"
                raise InvalidRequest(f"{host} is paused along with other hosts. `{command}` resumes them all.")
        resumed = [each for each in paused if (host is None or each == name) and self._controls.resume(each)]
        for each in resumed:
            self._log("resumed", host=None if each == EVERY_HOST else each)
        return resumed

    def paused(self) -> list[str]:
        return sorted(self._controls.standing().paused)

    async def end(self, server: str, call: int) -> bool:
        """Have a server end the command of that call. False if no server runs it any more."""
        self._controls.order_end(server, call)
        deadline = time.monotonic() + _END_TAKEN_WITHIN_SECS
        try:
            while self._controls.is_end_ordered(server, call) and time.monotonic() < deadline:
                await asyncio.sleep(0.03)
        finally:
            taken = not self._controls.take_end_order(server, call)
        if taken:
            self._log("ended", of_server=server, of_call=call)
        return taken

    def job_ended(self, job_id: str) -> None:
        self._log("ended", job=job_id)

    def _answer(self, id: str, seal: str | None, answer: State, reason: str | None, overrule: bool) -> Ticket:
        while True:
            ticket = self.get(id)
            if ticket.is_closed or ticket.state is answer or not (overrule or ticket.state is State.WAITING):
                raise ShellkeepError(outcome(ticket))
            if seal is not None and seal != ticket.seal:
                raise ShellkeepError(CHANGED)
            if moved := self._tickets.move(ticket, answer, self._route, self._who, reason):
                return moved

    def _host(self, text: str) -> str:
        """A misspelt name must not pass for a pause that holds."""
        if self._settings.inventory and text.strip() not in (*self._settings.hosts, LOCAL):
            self._settings = with_inventory(self._settings).model_copy(update={"inventory": None})
        name, hosts = text.strip(), self._settings.hosts
        known = [*hosts, LOCAL, *(f"@{group}" for host in hosts for group in self._groups(host))]
        if match := next((each for each in known if each.lower() == name.lower()), None):
            name = name if name in known else match
        if re.fullmatch(r"[^/\0,]{1,200}", to_text(name)) and (match or _leads_somewhere(name)):
            return name
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        choices = ", ".join(dict.fromkeys(known))
        raise InvalidRequest(f"There is no host {visible(name[:80])}. {hint}Give user@address, or one of: {choices}.")

    def _groups(self, host: str) -> list[str]:
        return self._settings.hosts[host].groups if host in self._settings.hosts else []

    def _log(self, event: str, **fields: Value) -> None:
        self._audit.event(event, self._redact, **fields, by=self._route, who=self._who)


def outcome(ticket: Ticket) -> str:
    """Why a request takes no answer."""
    if ticket.state is State.EXPIRED:
        return "That request has expired, or its server has stopped. Have the agent repeat its call."
    no_person = {"argument": "the agent's own confirm=true", "grant": "a grant"}
    route = no_person.get(ticket.by or "", f"{ticket.who or 'a person'} ({ticket.by})")
    if ticket.state is State.USED:
        return f"That request no longer waits: it was approved by {route}, and has been used."
    return f"That request was already {ticket.state} by {route}."


def _leads_somewhere(name: str) -> bool:
    """Whether it is an address, or an alias from ~/.ssh/config."""
    from shellkeep.targets.ssh import resolve

    try:
        return resolve(name).hostname != name.lower() or "." in name or ":" in name or name == "localhost"
    except InvalidRequest:
        return False
