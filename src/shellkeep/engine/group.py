"""One action for each of several hosts, with one yes for all. Each goes through the pipeline by itself."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from shellkeep.engine.action import Action, Judgement
from shellkeep.engine.approving import Matter, get_approval, record_approval, settle_by_grant
from shellkeep.engine.call import Call
from shellkeep.engine.host import secret_values
from shellkeep.engine.pipeline import Case, carry_out, decide_on, examine
from shellkeep.errors import Refused, ShellkeepError
from shellkeep.gate.policy import Allow, Ask, Decision, Refuse
from shellkeep.gate.verdict import Risk, Verdict
from shellkeep.requests.request import Request
from shellkeep.tasks import Tasks

T = TypeVar("T")

_STRAGGLER_SECS = 2
_EFFECTS_SHOWN = 5


@dataclass
class _Member(Generic[T]):
    action: Action[T]
    call: Call
    """Its own, so that each host has its own audit record."""
    examining: asyncio.Task[Case[T]]

    @property
    def name(self) -> str:
        return self.action.route.host.name

    @property
    def case(self) -> Case[T] | None:
        return self.examining.result() if self.examining.done() and not self.examining.exception() else None


async def perform_all(call: Call, actions: Sequence[Action[T]]) -> list[T | ShellkeepError]:
    """The actions differ only in their routes and rules. One host's failure is its result."""
    # What the text alone tells is settled first, so that a host that is slow to answer need not be waited for.
    outline = await actions[0].outline(call)
    call.locate(host="several hosts", command=actions[0].shown)
    call.judged(outline)
    if outline.risk is not Risk.BLOCKED:  # or else it may create a new .env, which only each host can tell
        for action in actions:
            if isinstance(foreseen := decide_on(action, Judgement(outline)), Refuse):
                raise Refused(foreseen.reason)
    slots = asyncio.Semaphore(call.core.settings.max_parallel_hosts)

    async def examine_in_turn(part: Call, action: Action[T]) -> Case[T]:
        part.slots = slots
        part.locate(host=action.route.host.name, command=action.shown)
        async with slots:
            return await examine(part, action)

    async with Tasks() as tasks:
        parts = [(action, call.fork()) for action in actions]
        members = [_Member(action, part, tasks.start(examine_in_turn(part, action))) for action, part in parts]
        await asyncio.wait([member.examining for member in members], timeout=_STRAGGLER_SECS)
        risk, yes = await _approve_together(call, members, outline)
        call.lift_limit()

        async def covered(case: Case[T]) -> Allow:
            if yes and case.judgement.verdict.risk.rank <= risk.rank:
                return yes
            raise Refused(
                "On this host the command needs an approval of its own, so it did not run. Send it there alone."
            )

        async def conclude(member: _Member[T]) -> T | ShellkeepError:
            member.call.reply_by = call.reply_by
            try:
                await asyncio.wait([member.examining], timeout=call.time_left)
                if not member.examining.done():
                    raise ShellkeepError(
                        "The host did not answer in time, so nothing ran there. Check it with server_hosts."
                    )
                result = await carry_out(member.examining.result(), covered)
            except ShellkeepError as error:
                member.call.record_failure(error)
                return error
            member.call.record_end()
            return result

        return await asyncio.gather(*(tasks.start(conclude(member)) for member in members))


async def _approve_together(call: Call, members: list[_Member[T]], outline: Verdict) -> tuple[Risk, Allow | None]:
    cases = [case for member in members if (case := member.case)]
    going = [case for case in cases if isinstance(case.decision, Allow | Ask)]
    late = [decide_on(member.action, Judgement(outline)) for member in members if not member.examining.done()]
    decisions = [*(case.decision for case in cases), *late]
    verdict = max((case.judgement.verdict for case in going or cases), key=lambda v: v.risk.rank, default=outline)
    environments = (case.action.place.facts.environment for case in cases)
    call.redactor = call.redactor.including(value for each in environments for value in secret_values(each))
    call.judged(verdict)
    refusals = [decision for decision in decisions if isinstance(decision, Refuse)]
    if refusals and len(refusals) == len(decisions):
        raise Refused(refusals[0].reason)
    yes, first = None, members[0].action
    subject = [member.name for member in members], first.route.traits, first.route.as_root, first.shown

    def decide_again() -> Decision:
        now = [*(case.decide_again() for case in going), *late]
        granted = (each for each in now if isinstance(each, Allow) and each.grant and Ask() not in now)
        return now[0] if all(isinstance(each, Refuse) for each in now) else next(granted, Ask())

    if Ask() in decisions:
        draw_up = partial(_draw_up, call, members, going, verdict)
        yes = await get_approval(call, Matter(verdict.risk, subject, None, draw_up, decide_again))
        record_approval(call, yes)
    elif any(isinstance(decision, Allow) and decision.grant for decision in decisions):
        settle_by_grant(call, subject)
    call.record.started(required=False)
    return verdict.risk, yes


async def _draw_up(call: Call, members: list[_Member[T]], going: list[Case[Any]], verdict: Verdict) -> Request:
    sample = going[:_EFFECTS_SHOWN]
    effects = [
        f"{case.action.route.host.name}: {case.call.redact(line)}"
        for case, lines in zip(sample, await asyncio.gather(*(case.effects() for case in sample)), strict=True)
        for line in lines
    ]
    for member in members:
        if not member.examining.done():
            effects.append(f"{member.name}: no answer yet, so its user, folder and effects are not shown.")
        elif not member.case:
            effects.append(f"{member.name}: failed just now. {member.examining.exception()}")
        elif isinstance(member.case.decision, Refuse):
            effects.append(f"{member.name}: will not run. {member.case.decision.reason}")
    action, hosts = (going or members)[0].action, ", ".join(member.name for member in members)
    where = {name: ", ".join(dict.fromkeys(case.where[name] for case in going)) for name in ("User", "Folder")}
    where["User"] = where["User"] or ("root (as_root)" if action.route.as_root else "")
    blocks = {f"Hosts ({len(members)})": hosts, **action.blocks}
    return Request.about(verdict, hosts, action.shown, where, blocks, effects, call.redact)
