import pytest
from hypothesis import HealthCheck, settings

from shellkeep.cli.process import restore_signals_for_children

pytest_plugins = ["tests.support.leaks", "tests.support.parallel", "tests.support.fixtures", "tests.support.engines"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
restore_signals_for_children()  # the suite, too, may be started in the background


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
