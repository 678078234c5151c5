import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from shellkeep.shell.machine import Machine
from shellkeep.targets.local import LocalTarget
from tests.support.fixtures import need
from tests.undo.checkpoints.helpers import workspace


@pytest.fixture
def base():
    """Unlike tmp_path, another user can reach it."""
    folder = Path(tempfile.mkdtemp(prefix="shellkeep-checkpoints-")).resolve()
    yield folder
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
    subprocess.run(["rm", "-rf", folder], check=True)


@pytest.fixture
def root(base):
    (base / "work").mkdir()
    return base / "work"


@pytest.fixture
def tools(request, base):
    """A PATH: the machine's own, or on request BusyBox and git alone, or the machine's with bash as sh."""
    kind = getattr(request, "param", "native")
    if kind == "native":
        return os.environ["PATH"]
    program = need(kind, kind)
    folder = base / "bin"
    folder.mkdir()
    names = subprocess.check_output([program, "--list"], text=True).split() if kind == "busybox" else ["sh"]
    for name in set(names) - {"flock"}:
        (folder / name).symlink_to(program)
    (folder / "git").symlink_to(shutil.which("git"))
    return str(folder) if kind == "busybox" else f"{folder}:{os.environ['PATH']}"


@pytest.fixture
async def new_machine(base, tools):
    """Each call stands for another server on the same machine."""
    machines = []

    def make(target=LocalTarget, data=base / "data", **environment):
        machines.append(Machine(target({"PATH": tools, "HOME": str(base)} | environment), data_folder=str(data)))
        return machines[-1]

    yield make
    for machine in machines:
        await machine.close()


@pytest.fixture
def session(new_machine, root):
    return lambda **options: workspace(new_machine(), root, **options)


@pytest.fixture
def space(session):
    return session()
