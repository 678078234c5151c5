import asyncio
import os
import shutil
import subprocess
import sys

import pytest

from shellkeep.errors import InvalidRequest
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.sandbox.target import SandboxTarget
from tests.shell.launching import count_running, eventually, only, unique_sleep
from tests.support.fixtures import need
from tests.support.machines import SETSID

PYTHON = f"{sys.executable} -q"


async def ending(driver):
    return await driver.screen("(?:never)", 15)


async def test_a_yes_no_prompt_has_the_sessions_state_and_ends_with_its_exit_code(start, place):
    prompt = await start('[ -t 0 ] && pwd; printf "$ASK [y/n] "; read -r a; echo "got $a"; exit 3', prelude="ASK=Sure")
    assert (prompt.first.text, prompt.first.running) == (f"{place.folder}\nSure [y/n]", True)
    await prompt.type("y", "Enter")
    assert (prompt.typing.lines, prompt.typing.unknown, prompt.typing.secret) == ([], False, False)
    screen = await ending(prompt)
    assert (screen.text.split("\n")[1:], screen.running, screen.exit_code) == (["Sure [y/n] y", "got y"], False, 3)
    with pytest.raises(InvalidRequest, match="ended"):
        await prompt.type("more")


@only("local")
@pytest.mark.parametrize("shell", ["bash", "sh"])
async def test_the_python_repl_survives_ctrl_c_and_ends_on_ctrl_d(start, shell):
    python = await start(PYTHON, ">>> ", shell=shutil.which(shell))
    assert "42" in (await python.type("def f():\n return 6 * 7\n\nf()\n", wait_for="42")).text.splitlines()
    assert python.typing.lines == []
    await python.type("import time; print('z' * 3); time.sleep(300)\n", wait_for="zzz")
    assert "KeyboardInterrupt" in (await python.type(None, "ctrl+c", wait_for=">>>")).text
    await python.type("pass\n")
    await python.type(None, "Ctrl-D")
    assert (await ending(python)).exit_code == 0


@only("local")
async def test_pdb_steps_and_prints(start, place):
    place.sh("printf 'x = 40\\nx += 2\\nprint(x)\\n' >bug.py")
    pdb = await start(f"{sys.executable} -m pdb bug.py", r"\(Pdb\) $")
    await pdb.type("n\nn\n", wait_for="print")
    assert (await pdb.type("p x\n")).text.endswith("42\n(Pdb)")


@only("local", "docker")
async def test_less_pages_and_quits(start, place):
    need("less", "less")
    place.sh("seq 500 >lines")
    less = await start("less lines", "^39$")
    assert (await less.type(None, "Down", "Down", wait_for="^41$")).text.startswith("3\n")
    assert "500" in (await less.type("G", wait_for="500")).text.splitlines()
    await less.type("q")
    assert (await ending(less)).exit_code == 0


@only("local")
async def test_git_commit_opens_an_editor(start, place):
    need("vi", "vim")
    place.sh("git init -q; git config user.name t; git config user.email t@example.com; touch a; git add a")
    git = await start("git commit", "commit message", "export GIT_EDITOR=vi")
    await git.type("iFirst words", "Escape", wait_for="First words")
    await git.type(":wq\n")
    assert git.typing.lines == []
    assert (await ending(git)).exit_code == 0
    assert place.sh("git log --format=%s") == "First words\n"


@only("local")
async def test_a_slow_start_is_waited_for(start):
    assert (await start("sleep 1.7; printf 'name? '; read -r name")).first.text == "name?"


@only("local", "docker")
async def test_wait_for_ignores_old_text_and_the_echo_of_the_command(start):
    shell = await start("sh", "[#$] $")
    await shell.type("echo finished\n", wait_for="finished")
    screen = await shell.type("sleep 0.6; echo finished\n", wait_for="finished")
    assert screen.text.split("\n").count("finished") == 2
    assert (await shell.screen("absent", 0.05)).matched is False


@only("local")
async def test_a_cursor_query_is_answered(start):
    asking = await start(r"stty -echo; printf 'ab\033[6n'; read -r -d R at; echo; echo ${at#??}", r"^\d+;\d+")
    assert asking.first.text == "ab\n1;3"


@only("local")
async def test_a_flood_can_be_searched_and_interrupted(start):
    flood = await start("seq 400000; echo needle; yes", "needle")
    assert set((await flood.screen(None, 0.2)).text.split()) == {"y"}
    await flood.type(None, "Ctrl-C")
    assert (await ending(flood)).exit_code == 130


async def test_close_ends_the_whole_tree(start, place):
    sleep = unique_sleep()
    shell = await start("sh", "[#$] $")
    await shell.type(
        f"({SETSID} {sleep} &); (trap '' HUP; env -i {sleep} &); {sleep} & echo $((6 * 7))\n", wait_for="42"
    )
    await eventually(lambda: count_running(place, sleep) == 3)
    assert await shell.terminal.close() == []
    assert (count_running(place, sleep), (await shell.screen()).running) == (0, False)
    assert place.sh(f"ls {place.folder}-data") == ""


SERVER = """
import asyncio, os, sys
from shellkeep.output.redact import Redactor
from pathlib import Path
from shellkeep.output.store import OutputStore
from shellkeep.shell.launch import Launch
from shellkeep.shell.machine import Machine
from shellkeep.shell.terminal import Terminal
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.local import LocalTarget

async def main(folder, command, container, docker):
    target = DockerTarget(LocalTarget(), container, program=docker) if container else LocalTarget()
    store = OutputStore(Path(folder), 1 << 20)
    terminal = await Terminal.start(Machine(target, data_folder=folder), Launch("sh", b"", command), Redactor(), store)
    await asyncio.sleep(300)

asyncio.run(main(*sys.argv[1:]))
"""


@only("local", "docker")
async def test_a_killed_server_leaves_nothing_running(place):
    sleep = unique_sleep()
    command = f"trap '' HUP TERM; {SETSID} {sleep} & {sleep}"
    argv = [sys.executable, "-c", SERVER, place.folder, command, place.container or "", place.config.get("docker", "")]
    with subprocess.Popen(argv) as server:
        try:
            await eventually(lambda: count_running(place, sleep) == 2)
        finally:
            server.kill()
    await eventually(lambda: not count_running(place, sleep))


@only("local")
@pytest.mark.parametrize("moment", ["guard starts", "program starts", "program runs"])
async def test_a_cancelled_start_leaves_nothing_behind(start, place, machine, monkeypatch, moment):
    sleep, folder, spawn = unique_sleep(), await machine.data_folder(), machine.target.spawn
    await machine.facts()

    async def cancelling_spawn(argv, **options):
        process = await spawn(argv, **options)
        if moment == "program runs" and options.get("terminal"):
            await eventually(lambda: count_running(place, sleep))
        if moment == "guard starts" or options.get("terminal"):
            starting.cancel()
        return process

    with monkeypatch.context() as patch:
        patch.setattr(machine.target, "spawn", cancelling_spawn)
        starting = asyncio.create_task(start(f"{SETSID} {sleep} & wait"))  # out of reach of a hang-up
        await asyncio.wait([starting])
    assert starting.cancelled()
    await eventually(lambda: not os.listdir(folder) and not count_running(place, sleep))


@only("local", "docker-ssh")
async def test_a_megabyte_of_command_runs(start):
    assert (await start(f": '{'x' * 2**20}'; echo ran", "ran")).first.text == "ran"


@pytest.mark.parametrize("place", ["local"], indirect=True)
async def test_a_shell_in_the_sandbox_is_recognised(start, place, bubblewrap):
    sandbox = await SandboxTarget.open(
        LocalTarget(), workspace=place.folder, network=False, hidden=[], find_credentials=[], is_credential=bool
    )
    shell = await start("bash --norc", "[#$] $", wrap=lambda argv: sandbox.wrap(argv, terminal=True))
    await shell.type(None, "Ctrl-C")
    await shell.type("echo $((6 * 7))\n", wait_for="42")
    assert (shell.typing.lines, shell.typing.folder) == (["echo $((6 * 7))"], place.folder)
    await shell.terminal.close()
    await sandbox.close()
