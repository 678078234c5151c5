import pytest

from shellkeep.settings import Settings
from shellkeep.targets.ssh import Login, SshTarget, resolve
from tests.support.proxy import Proxy


@pytest.fixture
async def connect(client_home, tmp_path):
    """Makes SSH targets that share one state folder, from a server (with its key) or from an address."""
    targets = []

    def make(where, *, port=None, strict=False, **login):
        if not isinstance(where, str):
            where, login = where.address, {"key_path": where.key_path} | login
        settings = Settings(state_dir=tmp_path / "state", strict_host_keys=strict)
        targets.append(SshTarget("web1", Login(resolve(where, port=port), **login), settings))
        return targets[-1]

    yield make
    for target in targets:
        await target.close()


@pytest.fixture
def proxy(sshd):
    with Proxy(sshd.port) as relay:
        yield relay
