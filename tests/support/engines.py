"""An engine on this machine, in a folder of its own."""

import contextlib

import pytest

from tests.support.agent import engine


@pytest.fixture
def work(tmp_path, monkeypatch):
    """An empty folder, in which the engine starts."""
    folder = tmp_path.resolve() / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
async def open_engine(work, state, client_home):
    """Call it with settings to get an engine on this machine."""
    async with contextlib.AsyncExitStack() as engines:

        async def open_one(dialog=None, environ=None, **config):
            config = {"state_dir": str(state)} | config
            return await engines.enter_async_context(engine(config, dialog=dialog, environ=environ))

        yield open_one


@pytest.fixture
async def keep(open_engine):
    return await open_engine()


@pytest.fixture
async def there(place):
    """An engine that reaches `place` and asks about nothing."""
    async with engine(place.config | {"ask": "never"}) as keep:
        yield keep
