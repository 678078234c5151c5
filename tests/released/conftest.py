import pytest

from tests.released.state import empty_root, unpack


@pytest.fixture
def ids():
    """Unpacks the released state, and gives the ids of what is in it."""
    with empty_root():
        yield unpack()
