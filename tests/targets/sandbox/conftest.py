import math
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from shellkeep.targets.local import LocalTarget
from tests.support.fixtures import ssh_target
from tests.targets.sandbox.sites import NOBODY, SYSTEM_PATH, Site, Unprivileged


@pytest.fixture
async def site(request, bubblewrap, client_home, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "shellkeep.targets.sandbox.outside._QUICK_SCAN_SECS", math.inf
    )  # or a busy machine reuses searches
    kind = getattr(request, "param", "local")
    if kind == "unprivileged" and os.geteuid():
        pytest.skip("the other cases already run unprivileged")
    top = Path(tempfile.mkdtemp(prefix="shellkeep-test-", dir="/tmp" if kind == "under-tmp" else "/var/tmp"))
    home = top / "home"
    for folder in (home, top / "project"):
        folder.mkdir()
    environment = {"HOME": str(home), "PATH": SYSTEM_PATH, "SSH_AUTH_SOCK": f"{top}/agent", "TERM": "xterm"}
    if kind == "ssh":
        server = request.getfixturevalue("new_sshd")(SetEnv=f"HOME={home}")
        inner = ssh_target(server, tmp_path, fingerprint=server.fingerprint)
    elif kind == "unprivileged":
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", top], check=True)
        inner = Unprivileged(environment)
    else:
        inner = LocalTarget(environment)
    site = Site(top, home, inner)
    yield site
    for sandbox in site.opened:
        await sandbox.close()
    await inner.close()
    subprocess.run(["chmod", "-R", "u+rwX", top], check=True)
    shutil.rmtree(top)
