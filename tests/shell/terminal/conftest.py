import contextlib

import pytest

from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore
from shellkeep.shell.terminal import Terminal
from tests.shell.launching import launch_in


class Driver:
    """A terminal, and what a caller does with it."""

    def __init__(self, terminal):
        self.terminal = terminal
        self.screen = terminal.screen
        self.typing = None

    async def prepare(self, text=None, *keys):
        return await self.terminal.prepare(text, keys)

    async def type(self, text=None, *keys, wait_for=None):
        self.typing = await self.prepare(text, *keys)
        await self.terminal.send(self.typing)
        screen = await self.screen(wait_for, 15)
        assert screen.matched is not False, screen.text
        return screen


@pytest.fixture
def redactor():
    return Redactor()


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(OutputStore(tmp_path / "store", 64 << 20)) as store:
        yield store


@pytest.fixture
async def start(machine, place, redactor, store):
    terminals = []

    async def start(command, ready=None, prelude="", **options):
        launch = await launch_in(machine, place.folder, command, f"export HOME={place.folder}; {prelude}", **options)
        terminals.append(await Terminal.start(machine, launch, redactor, store))
        driver = Driver(terminals[-1])
        driver.first = await driver.screen(ready, 15)
        assert driver.first.matched is not False, driver.first.text
        return driver

    yield start
    for terminal in terminals:
        assert await terminal.close() == []
