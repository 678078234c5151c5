import contextlib

import pytest

from tests.support.agent import engine

# The type, mode and name of every path, and each file's content or link's target. BusyBox can run it too.
TREE = r"""
find . -name .git -prune -o -exec stat -c '%A %u:%g %n' {} + | LC_ALL=C sort
find . -name .git -prune -o -type f -exec sha1sum {} + | LC_ALL=C sort
find . -name .git -prune -o -type l -print -exec readlink {} \; | LC_ALL=C sort
"""


class Bench:
    """An engine and a session in the place's folder."""

    def __init__(self, keep, place, session):
        self.keep, self.place, self.session, self.sh = keep, place, session, place.sh

    def tree(self):
        return self.sh(TREE)

    def at(self, *names):
        return [f"{self.place.folder}/{name}" for name in names]

    async def run(self, command, **more):
        return await self.keep.session_exec(self.session, command, **more)

    async def change(self, command):
        done = await self.run(command)
        assert done.change_id, done.text()
        return done.change_id

    async def undo(self, change_id, path=None):
        done = await self.keep.change_undo(change_id, path)
        return await self.keep.change_undo(change_id, path, confirm=True) if done.preview else done

    async def diff(self, change_id):
        return (await self.keep.change_list(change_id)).diff


@pytest.fixture
async def open_bench(place):
    async with contextlib.AsyncExitStack() as engines:

        async def open_one(workspace=False, session=None, settings=None, **config):
            keep = await engines.enter_async_context(
                engine(place.config | {"ask": "never"} | config | (settings or {}))
            )
            more = ({"workspace": place.folder} if workspace else {}) | (session or {})
            bench = Bench(keep, place, (await keep.session_create(**place.session_arguments, **more)).session_id)
            await bench.run(f"cd {place.folder}")
            return bench

        yield open_one


@pytest.fixture
async def bench(open_bench):
    return await open_bench()
