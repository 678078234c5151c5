import pytest

from shellkeep.output.store import OutputStore


@pytest.fixture
def store(tmp_path):
    store = OutputStore(tmp_path / "output", 64 << 20)
    yield store
    store.close()
