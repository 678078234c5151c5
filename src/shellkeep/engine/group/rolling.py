"""A rolling change: some hosts at a time, in order, and no more once one has failed. It becomes a job when long."""

import asyncio
import contextlib
from typing import Generic

from shellkeep.engine.action import Slow
from shellkeep.engine.call import Call
from shellkeep.engine.execution import Charge, Execution, Receipt, until
from shellkeep.engine.group.participant import Covered, Fold, Participant, Pending, R, T
from shellkeep.engine.route import Route
from shellkeep.errors import ShellkeepError
from shellkeep.quoting import to_bytes
from shellkeep.tasks import Tasks

_CONNECT_SECS = 30
_STOPPED = "It was stopped before its end here. Look at this host before you go on."


async def roll_out(call: Call, members: list[Participant[T]], covered: Covered[T], fold: Fold[T, R], batch: int) -> R:
    core, here = call.core, Route(call.core.hosts.local)
    stop = asyncio.get_running_loop().create_future()
    charge = Charge(members[0].action.shown, here, await here.reach(), call.record, call.redactor, Receipt(), stop)
    execution = Execution[R](charge, core.store, None)
    rollout = _Rollout(members, covered, execution)

    async def work() -> R:
        await rollout.run(batch)
        result = await fold(call, rollout.outcomes)
        execution.exit_code = getattr(result, "exit_code", None) or int(rollout.failed)
        execution.feed("stdout", to_bytes(result.text() + "\n"))
        return result

    call.record_is_open = False
    core.executions.start(execution, execution.carry_out(work, None, contextlib.nullcontext()))
    if await execution.wait(call.time_left, call.caller.progress):
        return execution.result()
    core.executions.make_job(execution)
    so_far, going = await fold(call, dict(rollout.outcomes)), execution.still_going
    return so_far.model_copy(update=going | {"note": f"{going['note']} {so_far.note}", "exit_code": None})


class _Rollout(Generic[T, R]):
    def __init__(self, members: list[Participant[T]], covered: Covered[T], execution: Execution[R]) -> None:
        self._members, self._covered, self._execution = members, covered, execution
        self.outcomes: dict[str, T | ShellkeepError | Pending] = {member.name: Pending.UNTOUCHED for member in members}
        self.failed = False

    async def run(self, batch: int) -> None:
        try:
            async with until(self._execution.charge.stop, _STOPPED), Tasks() as tasks:
                for first in range(0, len(self._members), batch):
                    turn = self._members[first : first + batch]
                    await asyncio.gather(*(tasks.start(self._see_through(member, tasks)) for member in turn))
                    if self.failed:
                        return
        except ShellkeepError as stopped:
            self.failed = True
            self.outcomes |= {name: stopped for name, outcome in self.outcomes.items() if outcome is Pending.RUNNING}

    async def _see_through(self, member: Participant[T], tasks: Tasks) -> None:
        self.outcomes[member.name] = Pending.RUNNING
        if member.examining.cancelled():  # it had not answered by the time of the yes
            member.start_examining(tasks)
        if isinstance(member.action, Slow):
            member.action.blocking = True
        end = await member.conclude(self._covered, asyncio.get_running_loop().time() + _CONNECT_SECS)
        self.outcomes[member.name] = end
        failed = isinstance(end, ShellkeepError) or end.failed
        self.failed |= failed
        self._execution.feed("stdout", to_bytes(f"{member.name}: {'failed' if failed else 'done'}\n"))
