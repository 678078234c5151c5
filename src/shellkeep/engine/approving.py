"""The pipeline's step that gets a yes: an earlier answer, the client's dialog, or a person who is listening."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from shellkeep.audit.log import login_name
from shellkeep.engine.call import Answer, Call, Decline, Question
from shellkeep.errors import ConfirmationRequired, Refused
from shellkeep.gate.policy import Allow, Decision, Refuse
from shellkeep.gate.verdict import Risk
from shellkeep.requests.listeners import anyone_listens
from shellkeep.requests.request import Request
from shellkeep.requests.tickets import VALID_SECS, State, Ticket, digest
from shellkeep.tasks import Tasks

_POLL_SECS = 0.05


@dataclass(frozen=True)
class Matter:
    """What a yes is needed for."""

    risk: Risk
    subject: object
    """What is done and where. A no holds for this, however the call is worded."""
    identity: object
    """What else decides its meaning. A yes holds only for the same call, while this is the same."""
    draw_up: Callable[[], Awaitable[Request]]
    decide: Callable[[], Decision]
    """The policy's decision now, which a grant or a pause changes while the call waits."""
    includes: Sequence[object] = ()
    """The subjects of its hosts, if it is for several. A no to one of them holds for the whole."""


async def get_approval(call: Call, matter: Matter) -> Allow:
    """Returns after a yes for exactly this call. Raises Refused after a no, and ConfirmationRequired with no answer."""
    return await _Asking(call, matter).ask()


def settle_by_grant(call: Call, subject: object) -> None:
    """What a grant lets run no longer waits for an answer."""
    tickets = call.core.tickets
    for ticket in tickets.about(digest(subject)):
        if ticket.state is not State.DECLINED:
            tickets.move(ticket, State.USED, "grant")


def record_approval(call: Call, allowed: Allow) -> None:
    if allowed.by:
        call.record.approved(allowed.by, request=allowed.request, who=allowed.who, grant=allowed.grant)


class _Asking:
    ticket: Ticket
    undo: str | None = None

    def __init__(self, call: Call, matter: Matter) -> None:
        self.call, self.matter, self.tickets = call, matter, call.core.tickets
        self.confirm_by = call.core.settings.confirm_by
        self.dialog = None if self.confirm_by == "argument" else call.caller.dialog
        self.confirmed = call.arguments.get("confirm", False)
        self.subject = digest(matter.subject)
        self.key = self.tickets.key(call.tool, call.arguments, (matter.risk, matter.subject, matter.identity))

    async def ask(self) -> Allow:
        if allowed := self._earlier_answer():
            return allowed
        await self._post()
        if self.dialog and self.ticket.id not in self.call.caller.answers:
            with self.call.clock_stopped():
                allowed = await self._in_dialog(self.dialog)
        if allowed := allowed or await self._from_listener():
            return allowed
        text = f"Needs confirmation; nothing ran.\n{self.ticket.preview}\n{self._next_step()}"
        raise ConfirmationRequired(self.matter.risk, text, self.ticket.id, self.undo)

    def _earlier_answer(self) -> Allow | None:
        for ticket in self.tickets.about(self.subject, *map(digest, self.matter.includes)):
            if ticket.state is State.DECLINED:
                if not (self.dialog and ticket.by == "dialog"):
                    self._refuse(ticket)
                self.tickets.retire(ticket)  # the dialog is the only place where that person can change their mind
        if not (found := self.tickets.find(self.key)):
            return None
        self.ticket = found
        if found.id in self.call.caller.answers:
            return self._take(self.call.caller.answers[found.id])
        if found.state is State.WAITING and self.confirmed and not self.dialog and self.confirm_by != "person":
            return self._use("argument") or self._look()
        return self._look()

    async def _post(self) -> None:
        request = await self.matter.draw_up()
        self.undo = request.undo
        if earlier := self.tickets.find(self.key):
            self.ticket = self.tickets.renew(earlier, request.text) if earlier.state is State.WAITING else earlier
        else:
            shown = {"host": request.host, "command": request.command, "risk": request.risk, "preview": request.text}
            self.ticket = self.tickets.add(self.key, self.subject, **shown)
            self.call.core.notices.send(self.ticket)
            self.call.core.oversight.expect_expiry()
        ticket = self.ticket
        self.call.record.previewed(request.text, request=ticket.id, expires=ticket.expires, lasting=not ticket.owner)

    async def _in_dialog(self, dialog: Callable[[Question], Awaitable[Answer]]) -> Allow | None:
        """An answer by another route closes the dialog."""

        async def show() -> Answer:
            return await dialog(Question(self.ticket.id, self.ticket.preview))

        async with Tasks() as tasks:
            showing = tasks.start(show())
            while not (await asyncio.wait([showing], timeout=_POLL_SECS))[0]:
                if (allowed := self._look()) or self.ticket.is_closed:
                    return allowed
            return self._take(showing.result())

    async def _from_listener(self) -> Allow | None:
        call, reply_by, told = self.call, self.call.reply_by, False
        with call.clock_stopped():
            while not (allowed := self._look()) and not self.ticket.is_closed:
                if not (call.time_left and anyone_listens(call.core.settings.state_dir)):
                    break
                if call.caller.progress and not told:
                    told = True
                    await call.caller.progress(f"waiting for a person to answer request {self.ticket.id}")
                await asyncio.sleep(min(_POLL_SECS, call.time_left))
        call.reply_by = reply_by  # unlike while a dialog is open, the client's own clock has run on
        return allowed

    def _take(self, answer: Answer) -> Allow | None:
        """The dialog's answer. A no outranks a yes that came by another route meanwhile."""
        self.ticket = self.tickets.reread(self.ticket)
        if isinstance(answer, Decline):
            reason = self.call.redact(answer.reason.strip()) or None
            while self.ticket.state in (State.WAITING, State.APPROVED):
                declined = self.tickets.move(self.ticket, State.DECLINED, "dialog", login_name(), reason)
                self.ticket = declined or self.tickets.reread(self.ticket)
        elif answer and self.ticket.state is State.WAITING:
            return self._use("dialog", login_name()) or self._look()
        return self._look()

    def _look(self) -> Allow | None:
        """At what people have answered or ordered so far."""
        self.ticket = self.tickets.reread(self.ticket)
        if self.ticket.state is State.DECLINED:
            self._refuse(self.ticket)
        match decision := self.matter.decide():
            case Refuse(reason):
                raise Refused(reason)
            case Allow():
                settle_by_grant(self.call, self.matter.subject)
                return decision
        return self._use() if self.ticket.state is State.APPROVED else None

    def _use(self, by: str | None = None, who: str | None = None) -> Allow | None:
        """Of several calls at once, only one gets it."""
        used = self.tickets.move(self.ticket, State.USED, by, who)
        return Allow(used.by, previewed=True, request=used.id, who=used.who) if used else None

    def _refuse(self, ticket: Ticket) -> NoReturn:
        reason = f" Their reason: {ticket.reason}" if ticket.reason else ""
        in_dialog = " in the client's dialog" if ticket.by == "dialog" else ""
        message = (
            f"A person declined request {ticket.id}{in_dialog}, so nothing ran.{reason}\n"
            "Do not retry it, or do the same by other means. Ask the user what they want instead."
        )
        if in_dialog and not ticket.reason:
            message += ' If they saw no dialog, the operator sets confirm_by = "argument".'
        self.call.record_is_open = False
        self.call.record.refused(message, request=ticket.id)
        raise Refused(message)

    def _next_step(self) -> str:
        if self.ticket.state is State.USED:
            return "An identical call has used the yes for this. Repeat this one only if it should run again."
        if self.ticket.is_closed:
            return "The request expired unanswered. Repeat the call to ask again."
        in_terminal = f"a person runs `shellkeep approve {self.ticket.id}` in a terminal, and you then repeat this call"
        if self.dialog:
            return (
                "The client's approval dialog gave no answer: it was dismissed or never shown. confirm=true does "
                f"not stand in for it. Either {in_terminal}; or, if the dialog is broken, the operator sets "
                'confirm_by = "argument".'
            )
        if self.confirm_by == "person":
            return f"Only a person's yes counts here, and confirm=true is not enough: {in_terminal}."
        stale = "No preview matches this exact call and the present state, so here is a new one. "
        return (
            f"{stale if self.confirmed else ''}Show request {self.ticket.id} to the user. If they agree, repeat the "
            f"same call with confirm=true within {VALID_SECS // 60} minutes; it runs once."
        )
