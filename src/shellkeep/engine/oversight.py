"""What a server does for people between calls: it ends a command at their order, and logs that a request ran out."""

import asyncio
from contextlib import suppress

from shellkeep.engine.execution import Executions
from shellkeep.errors import ShellkeepError
from shellkeep.requests.controls import Controls
from shellkeep.requests.tickets import Tickets

_ORDERS_POLL_SECS = 0.15
_ENDED = "A person ended this command. Do not run it again without asking the user."


class Oversight:
    """Its timers run only while there is something to look after, so an idle server never wakes."""

    def __init__(self, server: str, executions: Executions, controls: Controls, tickets: Tickets) -> None:
        self._server = server
        self._executions = executions
        self._controls = controls
        self._tickets = tickets
        self._orders: asyncio.TimerHandle | None = None
        self._expiry: asyncio.TimerHandle | None = None

    def expect_orders(self) -> None:
        if self._orders is None:
            self._orders = asyncio.get_running_loop().call_later(_ORDERS_POLL_SECS, self._take_orders)

    def expect_expiry(self) -> None:
        if self._expiry is None and (secs := self._tickets.secs_to_next_expiry()) is not None:
            self._expiry = asyncio.get_running_loop().call_later(secs + 0.05, self._expire)

    def close(self) -> None:
        for timer in filter(None, (self._orders, self._expiry)):
            timer.cancel()

    def _take_orders(self) -> None:
        self._orders = None
        if not self._executions.running:
            return
        self.expect_orders()
        with suppress(ShellkeepError):
            ordered = self._controls.ends_ordered(self._server)
            for execution in self._executions.running if ordered else ():
                call = execution.charge.record.number
                if call in ordered and self._controls.take_end_order(self._server, call):
                    execution.charge.receipt.notes.append(_ENDED)
                    execution.stop()

    def _expire(self) -> None:
        self._expiry = None
        with suppress(ShellkeepError):
            self.expect_expiry()
