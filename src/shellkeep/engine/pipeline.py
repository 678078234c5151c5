"""The way of every action: locate, judge, decide, approve, record, save undo, run, redact."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, assert_never

from shellkeep.engine.action import Action, Judgement, Permit
from shellkeep.engine.approving import Matter, get_approval, record_approval, settle_by_grant
from shellkeep.engine.call import Call
from shellkeep.engine.execution import Receipt
from shellkeep.engine.undoing import saving_undo, undo_remarks
from shellkeep.errors import Refused
from shellkeep.gate.policy import Allow, Ask, Decision, Invalid, Refuse, decide
from shellkeep.gate.standing import NO_ORDERS
from shellkeep.gate.verdict import Risk
from shellkeep.requests.controls import Controls
from shellkeep.requests.request import Request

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

    async def effects(self) -> list[str]:
        action, verdict = self.action, self.judgement.verdict
        return [*await action.effects(self.call, verdict), *await undo_remarks(self.call, action, verdict)]


async def perform(call: Call, action: Action[T]) -> T:
    """Raises Refused or ConfirmationRequired if it may not run now."""
    return await carry_out(await examine(call, action), _approve)


async def examine(call: Call, action: Action[T]) -> Case[T]:
    await _locate(call, action)
    judgement = await action.judge(call)
    call.redactor = call.redactor.about(action.commands)
    call.judged(judgement.verdict)
    return Case(call, action, judgement, decide_on(action, judgement))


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
            allowed = await approve(case)
        case Allow():
            allowed = case.decision
            if allowed.grant:
                settle_by_grant(call, case.subject)
        case _:
            assert_never(case.decision)

    if judgement.verdict.risk is not Risk.READ and isinstance(now := case.decide_again(), Refuse):
        raise Refused(now.reason)  # a pause came while it waited, for a yes or for other hosts
    _record(case, allowed)
    call.core.oversight.expect_orders()

    redactor = call.redactor.including(judgement.secrets) if judgement.secrets else call.redactor
    redactor = redactor.of_secret_store() if judgement.prints_secrets else redactor
    receipt = Receipt([*judgement.notes, *action.route.host.take_notices()])
    permit = Permit(call, allowed, judgement, redactor, receipt, asyncio.get_running_loop().create_future())

    async def work() -> T:
        async with saving_undo(action, permit):
            result = await action.run(permit)
        return receipt.stamp(result, redactor)

    return await action.attend(permit, work)


def decide_on(action: Action[Any], judgement: Judgement) -> Decision:
    if judgement.objection:
        return Refuse(judgement.objection)
    unaffected = action.narrows or (judgement.verdict.risk is Risk.READ and not action.as_root)
    return decide(
        judgement.verdict,
        action.rules.unasked() if action.narrows else action.rules,
        as_root=action.as_root and not action.narrows,
        remotes=judgement.remotes,
        complaint=judgement.complaint,
        standing=NO_ORDERS if unaffected else Controls(action.route.host.settings.state_dir).standing(),
    )


async def _locate(call: Call, action: Action[Any]) -> None:
    route, session = action.route, action.session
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


async def _approve(case: Case[Any]) -> Allow:
    call, action, verdict = case.call, case.action, case.judgement.verdict

    async def draw_up() -> Request:
        effects = await case.effects()
        return Request.about(
            verdict, action.route.host.name, action.shown, case.where, action.blocks, effects, call.redact_for_others
        )

    return await get_approval(call, Matter(verdict.risk, case.subject, action.identity, draw_up, case.decide_again))


def _record(case: Case[Any], allowed: Allow) -> None:
    """Raises if a change cannot be recorded."""
    record, risk = case.call.record, case.judgement.verdict.risk
    record_approval(case.call, allowed)
    record.started(required=risk is not Risk.READ and not case.action.narrows, durable=risk is Risk.DESTRUCTIVE)
