"""One action for each of several hosts, with one yes for all. Each goes through the pipeline by itself."""

import asyncio
from collections.abc import Sequence

from shellkeep.engine.action import Action, Judgement
from shellkeep.engine.call import Call
from shellkeep.engine.group.approval import approve_together
from shellkeep.engine.group.participant import Fold, Outcomes, Participant, Pending, R, T
from shellkeep.engine.group.rolling import roll_out
from shellkeep.engine.pipeline import decide_on
from shellkeep.errors import Refused
from shellkeep.gate.policy import Refuse
from shellkeep.gate.verdict import Risk
from shellkeep.tasks import Tasks

__all__ = ["Outcomes", "Pending", "perform_all"]

_STRAGGLER_SECS = 2


async def perform_all(call: Call, actions: Sequence[Action[T]], fold: Fold[T, R], batch: int | None = None) -> R:
    """The actions differ only in their routes and rules. One host's failure is its outcome, for `fold` to word."""
    # What the text alone tells is settled first, so that a host that is slow to answer need not be waited for.
    outline = await actions[0].outline(call)
    call.redactor = call.redactor.joined(action.route.host.redactor for action in actions)
    call.locate(host="several hosts", command=actions[0].shown)
    call.judged(outline)
    if outline.risk is not Risk.BLOCKED:  # or else it may create a new .env, which only each host can tell
        for action in actions:
            if isinstance(foreseen := decide_on(action, Judgement(outline)), Refuse):
                raise Refused(foreseen.reason)
    slots = asyncio.Semaphore(call.core.settings.max_parallel_hosts)
    async with Tasks() as tasks:
        members = [Participant(call, action, slots, tasks) for action in actions]
        patience = _STRAGGLER_SECS if actions[0].alike_everywhere else max(_STRAGGLER_SECS, call.time_left / 2)
        await asyncio.wait([member.examining for member in members], timeout=patience)
        covered = await approve_together(call, members, outline)
        call.lift_limit()
        if not batch:
            ends = await asyncio.gather(*(tasks.start(member.conclude(covered, call.reply_by)) for member in members))
            return await fold(call, {member.name: end for member, end in zip(members, ends, strict=True)})
    return await roll_out(call, members, covered, fold, batch)
