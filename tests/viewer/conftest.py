from contextlib import closing

import pytest

from shellkeep import viewer
from shellkeep.audit.log import AuditLog


@pytest.fixture
def log(tmp_path):
    with closing(AuditLog(tmp_path / "audit", max_bytes=200 << 20)) as log:
        yield log


@pytest.fixture
async def running(log):
    running = await viewer.start(log.folder, 0)
    yield running
    await running.close()
