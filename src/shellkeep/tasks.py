"""The one way to start a task: through an owner, which sees it to its end."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Tasks:
    """Unlike a TaskGroup it may outlive the call that made it, and one task's failure leaves the others alone.

    As a context manager, it cancels what still runs at the end of the block, and waits for that.
    """

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)  # noqa: TID251
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def wait(self) -> None:
        """Until all have ended, also those started meanwhile. Cancelling this leaves them running."""
        while others := {task for task in self._running if not task.done()} - {asyncio.current_task()}:
            await asyncio.wait(others)

    async def cancel(self) -> None:
        for task in self._running - {asyncio.current_task()}:
            task.cancel()
        await self.wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cancel()
