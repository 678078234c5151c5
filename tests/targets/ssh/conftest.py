import subprocess

import pytest

from tests.support.services import wait_until


@pytest.fixture
def agent(client_home, monkeypatch, tmp_path_factory):
    """Call it to add a key to a running agent."""
    socket = tmp_path_factory.mktemp("a") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as process:
        wait_until(socket.exists, "ssh-agent")
        monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
        yield lambda key: subprocess.run(["ssh-add", "-q", key], check=True)
        process.terminate()
