"""A fresh clone, a wheel and a git URL each give a working program. These install from the package index."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agent import connect, environment
from tests.support.fixtures import required
from tests.support.services import Unavailable

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.timeout(900)  # at the pace of the index


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    with required():
        if not (ROOT / ".git").exists():
            raise Unavailable("this is not a git checkout")
    folder = tmp_path_factory.mktemp("fresh") / "clone"
    run("git", "clone", "--quiet", ROOT, folder)
    return folder


def test_the_readmes_first_command_works_in_a_fresh_clone(clone, tmp_path):
    command = (clone / "README.md").read_text().partition("```sh\n")[2].splitlines()[0]
    env = os.environ | {"SHELLKEEP_CONFIG": environment(tmp_path)["SHELLKEEP_CONFIG"], "PYTHON": sys.executable}
    assert run("sh", "-c", command, cwd=clone, env=env) == f"hello from {os.uname().sysname}\n"


async def test_it_serves_when_installed_from_a_wheel_or_a_git_url(clone, tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, clone)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, program = tmp_path / "venv/bin/pip", str(tmp_path / "venv/bin/shellkeep")
    for source in (*tmp_path.glob("*.whl"), f"git+file://{clone}"):
        run(pip, "uninstall", "--yes", "shellkeep")
        run(pip, "install", "--constraint", ROOT / "constraints.txt", source)
        async with connect(environment(tmp_path), cwd=tmp_path, program=[program]) as agent:
            assert (await agent.call("server_run", command="echo hi"))["result"] == "hi\n"
        assert list((tmp_path / "venv").glob("lib/*/site-packages/shellkeep/viewer/page/index.html"))
