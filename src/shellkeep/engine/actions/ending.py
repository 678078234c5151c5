"""Ending the caller's own work: a job, a terminal's program or a session."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from shellkeep.engine.action import Operation
from shellkeep.engine.call import Call
from shellkeep.engine.pipeline import perform
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.engine.sessions import Session
from shellkeep.gate.verdict import Part, Risk

T = TypeVar("T")


class Work(Protocol):
    route: Route
    place: Place


async def end_own_work(
    call: Call, what: str, work: Work, end: Callable[[], Awaitable[T]], *, unless_read_only: bool = False
) -> T:
    rules = work.route.host.rules
    ending = Operation(
        part=Part(what, Risk.CHANGE, "it ends work that may be changing things"),
        work=lambda permit: end(),
        route=work.route,
        reached=work.place,
        session=work if isinstance(work, Session) else None,
        rules=replace(rules, read_only=rules.read_only and unless_read_only and not call.caller.is_person),
        narrows=True,
    )
    return await perform(call, ending)
