"""One host's part in a call to several."""

import asyncio
import enum
from collections.abc import Awaitable, Callable, Mapping
from typing import Generic, TypeVar

from shellkeep.engine.action import Action
from shellkeep.engine.call import Call
from shellkeep.engine.pipeline import Case, carry_out, examine
from shellkeep.errors import ShellkeepError
from shellkeep.gate.policy import Allow
from shellkeep.results import GatedResult
from shellkeep.tasks import Tasks

T = TypeVar("T", bound=GatedResult)
R = TypeVar("R", bound=GatedResult)


class Pending(enum.Enum):
    """Why a host of a rolling change has no result."""

    UNTOUCHED = "untouched"
    RUNNING = "running"


Outcomes = Mapping[str, T | ShellkeepError | Pending]
Fold = Callable[[Call, Outcomes[T]], Awaitable[R]]
Covered = Callable[[Case[T]], Awaitable[Allow]]


class Participant(Generic[T]):
    def __init__(self, whole: Call, action: Action[T], slots: asyncio.Semaphore, tasks: Tasks) -> None:
        self.action = action
        self.name = action.route.host.name
        self.call = whole.fork()  # so that each host has its own audit record
        self.call.slots = slots
        self.call.locate(host=self.name, command=action.shown)
        self.start_examining(tasks)

    def start_examining(self, tasks: Tasks) -> None:
        async def in_turn() -> Case[T]:
            async with self.call.slots:
                return await examine(self.call, self.action)

        self.examining = tasks.start(in_turn())

    @property
    def case(self) -> Case[T] | None:
        return self.examining.result() if self.examining.done() and not self.examining.exception() else None

    async def conclude(self, covered: Covered[T], reply_by: float) -> T | ShellkeepError:
        self.call.reply_by = reply_by
        try:
            await asyncio.wait([self.examining], timeout=self.call.time_left)
            if not self.examining.done():
                raise ShellkeepError(
                    "The host did not answer in time, so nothing ran there. Check it with server_hosts."
                )
            result = await carry_out(self.examining.result(), covered)
        except ShellkeepError as error:
            self.call.record_failure(error)
            return error
        self.call.record_end()
        return result
