import json
import os
import socket
import subprocess

import pytest

from shellkeep import __version__
from tests.support.agent import PROGRAM, connect, environment


@pytest.fixture
def shellkeep(tmp_path):
    def shellkeep(*arguments, config=None, typed=None, **extra):
        """With `typed`, standard input is a terminal."""
        controller, terminal = os.openpty()
        os.write(controller, (typed or "").encode())
        try:
            return subprocess.run(
                [*PROGRAM, *arguments],
                env=environment(tmp_path, config, **extra),
                cwd=tmp_path,
                stdin=terminal if typed else subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
        finally:
            os.close(controller)
            os.close(terminal)

    return shellkeep


def test_run_passes_streams_and_exit_code_through(shellkeep):
    done = shellkeep("run", "seq 5000; echo bad >&2; exit 7")
    assert (done.stdout.split(), done.stderr, done.returncode) == ([str(n) for n in range(1, 5001)], "bad\n", 7)
    assert json.loads(shellkeep("run", "--json", "printf", "%s", "a  b", "--json").stdout)["stdout"] == "a  b--json"


def test_run_passes_the_gate(shellkeep, tmp_path):
    (tmp_path / "a").touch()
    assert shellkeep("run", "cat .env").returncode == 125
    assert shellkeep("run", "rm a", typed="n\n").returncode == 125
    assert (tmp_path / "a").exists()
    assert shellkeep("run", "rm a", typed="y\n").returncode == 0
    (tmp_path / "b").touch()
    assert [shellkeep("run", "--confirm", "rm b").returncode for _ in range(2)] == [125, 0]


def test_explain_goes_part_by_part_with_no_colour_in_a_pipe(shellkeep):
    lines = shellkeep("explain", "ls | wc && rm -rf junk").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["destructive", "read", "read", "destructive"]


async def test_approve_needs_a_persons_terminal(shellkeep, tmp_path):
    config = {"confirm_by": "person"}
    async with connect(environment(tmp_path, config), cwd=tmp_path) as agent:
        await agent.call("server_run", command="touch a")
        assert shellkeep("approve", config=config).returncode == 1
        assert shellkeep("approve", config=config, typed="y\n", SHELLKEEP_TAG="abc.1").returncode == 1
        assert "Not approved" in shellkeep("approve", config=config, typed="\n").stdout
        assert (await agent.call("server_run", command="touch a", confirm=True))["status"] == "needs_confirmation"
        assert "touch a" in shellkeep("approve", config=config, typed="y\n").stdout
        assert (await agent.call("server_run", command="touch a"))["exit_code"] == 0
    assert "terminal" in shellkeep("log").stdout


def test_doctor_fails_with_a_fix_and_warns_of_empty_promises(shellkeep):
    assert shellkeep("doctor").returncode == 0
    for_one = shellkeep("doctor", config={"hosts": {"local": {"trust_undo": True, "groups": ["a"]}}})
    assert "For local alone: trust_undo." in for_one.stdout
    misspelt = shellkeep("doctor", config={"aks": "never"})
    assert (misspelt.returncode, "Did you mean ask" in misspelt.stdout) == (1, True)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hosts = {"web": {"ssh": f"127.0.0.1:{closed.getsockname()[1]}"}}
        done = shellkeep("doctor", config={"confirm_by": "person", "hosts": hosts})
    assert (done.returncode, "FAIL  web:" in done.stdout, "hostile agent" in done.stdout) == (1, True, True)


def test_bad_settings_stop_the_server_with_one_line(shellkeep):
    done = shellkeep(config={"ask": "always"})
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)


@pytest.mark.parametrize("command", ["", "serve", "run", "explain", "approve", "watch", "log", "doctor", "setup"])
def test_help_and_version(shellkeep, command):
    assert "Usage:" in shellkeep(*command.split(), "--help").stdout
    assert shellkeep(*command.split(), "--version").stdout == f"shellkeep {__version__}\n"


@pytest.mark.parametrize("arguments", [["explain", "ls"], ["setup", "cursor", "--for", "code"], ["serve"]])
def test_a_deleted_folder_is_named_as_the_cause(tmp_path, arguments):
    done = subprocess.run(
        ["sh", "-c", 'mkdir gone && cd gone && rmdir ../gone && exec "$@"', "sh", *PROGRAM, *arguments],
        env=environment(tmp_path, {"workspace": "."} if arguments == ["serve"] else None),
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stderr == "shellkeep: The current folder no longer exists. Change to another one.\n"
