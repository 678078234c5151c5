"""The way of every action: locate, judge, decide, approve, record, save undo, run, redact."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar, assert_never

from shellkeep.engine.action import Action, Judgement, Permit
from shellkeep.engine.approving import Matter, get_approval, record_approval, settle_by_grant
from shellkeep.engine.call import Call
from shellkeep.engine.execution import Receipt
from shellkeep.errors import Refused, ShellkeepError
from shellkeep.gate.policy import Allow, Ask, Decision, Invalid, Refuse, decide
from shellkeep.gate.standing import NO_ORDERS
from shellkeep.gate.verdict import Risk
from shellkeep.requests.controls import Controls
from shellkeep.requests.request import Request

if TYPE_CHECKING:
    from shellkeep.engine.undoing.recording import Prospect, Recording

T = TypeVar("T")


@dataclass(frozen=True)
class Case(Generic[T]):
    """An action that has been judged where it would run. Nothing has happened yet."""

    call: Call
    action: Action[T]
    judgement: Judgement
    decision: Decision

    @property
    def where(self) -> dict[str, str]:
        return self.action.route.describe(self.action.place, self.action.folder)

    @property
    def subject(self) -> object:
        return self.where, self.action.shown, self.action.blocks

    def decide_again(self) -> Decision:
        return decide_on(self.action, self.judgement)

    @cached_property
    def recording(self) -> "Recording | None":
        if self.judgement.verdict.risk is Risk.READ:
            return None
        from shellkeep.engine.undoing.recording import Recording

        return Recording(self.call, self.action, self.judgement.verdict)

    async def prospect(self) -> "Prospect":
        """What an undo would bring back. It is looked up once, and nothing is kept."""
        from shellkeep.engine.undoing.prospect import foresee

        return await foresee(self.recording)

    async def effects(self) -> list[str]:
        return [*await self.action.effects(self.call, self.judgement.verdict), *(await self.prospect()).lines]

    async def request(self) -> Request:
        action, verdict, redact = self.action, self.judgement.verdict, self.call.redact_for_others
        effects, undo = await self.effects(), (await self.prospect()).undo
        return Request.about(
            verdict, action.route.host.name, action.shown, self.where, action.blocks, effects, redact, undo
        )

    @property
    def matter(self) -> Matter:
        return Matter(self.judgement.verdict.risk, self.subject, self.action.identity, self.request, self.decide_again)


async def perform(call: Call, action: Action[T]) -> T:
    """Raises Refused or ConfirmationRequired if it may not run now."""
    return await carry_out(await examine(call, action), _approve)


async def examine(call: Call, action: Action[T]) -> Case[T]:
    await _locate(call, action)
    refused = await _refused_unseen(call, action)
    judgement = refused.judgement if refused else await action.judge(call)
    call.redactor = call.redactor.about(action.commands)
    call.judged(judgement.verdict)
    return refused or Case(call, action, judgement, decide_on(action, judgement))


async def carry_out(case: Case[T], approve: Callable[[Case[T]], Awaitable[Allow]]) -> T:
    """`approve` gets a yes or raises. It differs where one yes is for several actions."""
    call, action, judgement = case.call, case.action, case.judgement
    match case.decision:
        case Refuse(reason):
            raise Refused(reason)
        case Invalid(complaint):
            call.record_failure(Refused(f"Not a valid command, so nothing ran: {complaint}"))
            return action.invalid(call, complaint)
        case Ask():
            allowed = await _trusted(case) or await approve(case)
        case Allow():
            allowed = case.decision
            if allowed.grant:
                settle_by_grant(call, case.subject)
        case _:
            assert_never(case.decision)

    recording = case.recording
    await _confirm_standing(case, allowed)
    async with _unsaved_on_error(case):
        _record(case, allowed)
    call.core.oversight.expect_orders()

    redactor = call.redactor.including(judgement.secrets) if judgement.secrets else call.redactor
    redactor = redactor.of_secret_store() if judgement.prints_secrets else redactor
    receipt = Receipt([*judgement.notes, *action.route.host.take_notices()])
    permit = Permit(call, allowed, judgement, redactor, receipt, asyncio.get_running_loop().create_future(), recording)

    async def work() -> T:
        if call.waits_for_slot:  # behind a group's other hosts, for any length of time
            if permit.stop.done():
                async with _unsaved_on_error(case):
                    raise ShellkeepError("It was stopped before its turn, so nothing ran.")
            await _confirm_standing(case, allowed)
        async with recording.around(permit) if recording else contextlib.nullcontext():
            result = await action.run(permit)
        return receipt.stamp(result, redactor)

    return await action.attend(permit, work)


def decide_on(action: Action[Any], judgement: Judgement) -> Decision:
    if judgement.objection:
        return Refuse(judgement.objection)
    host, session = action.route.host, action.session
    if session and not action.narrows and (objection := host.objection_to(session.place)):
        return Refuse(f"Refused: {objection} after this session was opened. Destroy the session and create another.")
    rules = action.rules.under(host.rules)
    unaffected = action.narrows or action.in_person or (judgement.verdict.risk is Risk.READ and not action.as_root)
    decision = decide(
        judgement.verdict,
        rules.unasked() if action.narrows else rules,
        as_root=action.as_root and not action.narrows,
        root_is_approved=bool(session and not session.has_outgrown_its_yes),
        remotes=judgement.remotes,
        complaint=judgement.complaint,
        harmless=action.housekeeping.parts,
        standing=NO_ORDERS if unaffected else Controls(host.settings.state_dir).standing(),
    )
    return Ask() if action.in_person and isinstance(decision, Allow) else decision


async def _locate(call: Call, action: Action[Any]) -> None:
    route, session = action.route, action.session
    if session and not action.narrows:
        await call.core.hosts.bring_up_to_date(route.host)
    action.judged_on = action.judged_on or action.terms  # its route is as old as the first try
    call.redactor = route.host.redactor  # for the record of a hop that fails
    action.place = place = action.reached or (session.place if session else await route.reach())
    action.folder = action.folder or (session.shell.state.folder if session else place.folder)
    call.redactor = action.redactor
    call.locate(
        host=route.host.name,
        container=route.container,
        user=place.facts.user,
        folder=action.folder,
        session=session.id if session else None,
        command=action.shown,
    )


async def _refused_unseen(call: Call, action: Action[T]) -> Case[T] | None:
    """A change that is sure to be refused gets no look at its place."""
    if not action.sure_change:
        return None
    unseen = Judgement(await action.outline(call))
    decision = decide_on(action, unseen)
    return Case(call, action, unseen, decision) if isinstance(decision, Refuse) else None


async def _trusted(case: Case[Any]) -> Allow | None:
    if not (case.recording and case.action.route.host.trusts_undo):
        return None
    from shellkeep.engine.undoing.prospect import save_if_trusted

    return await save_if_trusted(case.recording)


async def _approve(case: Case[Any]) -> Allow:
    return await get_approval(case.call, case.matter)


async def _confirm_standing(case: Case[Any], allowed: Allow) -> None:
    """While a change waited, for a yes or for other hosts, a pause or a new rule may have come, or a grant gone."""
    if not case.recording:
        return
    async with _unsaved_on_error(case):
        await case.call.core.refresh()
        if not case.action.narrows:
            await case.call.core.hosts.bring_up_to_date(case.action.route.host)
        match await _decide_after_wait(case):
            case Refuse(reason):
                raise Refused(reason)
            case Ask() if isinstance(case.decision, Allow) or _has_lapsed(allowed.grant, case.call):
                raise Refused("The grant or rule that let this run has ended, so nothing ran. Send it again to ask.")


async def _decide_after_wait(case: Case[Any]) -> Decision:
    action, judgement = case.action, case.judgement
    revised = [(then, now) for then, now in zip(action.judged_on, action.terms, strict=False) if then is not now]
    if revised and (remotes := {part.remote for part in judgement.verdict.parts if part.remote}):
        judgement = replace(judgement, remotes=await case.call.core.hosts.rules_behind(remotes))
    decision = decide_on(action, judgement)
    if action.narrows or isinstance(decision, Refuse):
        return decision
    if not action.session and any(now.has_lost_a_name_of(then) for then, now in revised):
        return Refuse("The settings no longer lead to this host, so nothing ran. See server_hosts.")
    if any(then.grounds != now.grounds for then, now in revised):
        return Refuse("The settings that it was judged by changed while it waited, so nothing ran. Send it again.")
    return decision


def _has_lapsed(grant: str | None, call: Call) -> bool:
    return bool(grant) and all(each.id != grant for each in Controls(call.core.settings.state_dir).standing().grants)


@contextlib.asynccontextmanager
async def _unsaved_on_error(case: Case[Any]) -> AsyncIterator[None]:
    try:
        yield
    except ShellkeepError:
        if case.recording:
            await case.recording.discard()
        raise


def _record(case: Case[Any], allowed: Allow) -> None:
    """Raises if a change cannot be recorded."""
    record, risk = case.call.record, case.judgement.verdict.risk
    record_approval(case.call, allowed)
    record.started(required=risk is not Risk.READ and not case.action.narrows, durable=risk is Risk.DESTRUCTIVE)
