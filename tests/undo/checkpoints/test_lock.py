import contextlib
import getpass
import os
import re
import subprocess

import pytest

from shellkeep import undo
from shellkeep.scripts import script

LOCK = script(undo.__file__, "lock")
everywhere = pytest.mark.parametrize("tools", ["native", "busybox", "bash"], indirect=True)


@pytest.fixture
def start(base, tools):
    with contextlib.ExitStack() as stack:

        def run(text):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            argv = ["sh", "-c", f"{LOCK}\n{text}", "sh", base / "a lock"]
            return stack.enter_context(subprocess.Popen(argv, env={"PATH": tools}, cwd=base, text=True, **pipes))

        yield run


@everywhere
def test_a_busy_lock_is_given_up_and_its_holder_named_and_it_ends_with_a_killed_holder(start):
    holder = start('lock "$1" 0 "a long job" && echo held && read -r _')
    assert holder.stdout.readline() == "held\n"
    for seconds in (0, 1):
        said = start(f'lock "$1" {seconds} other; echo $?; lock_holder').communicate()[0]
        assert re.fullmatch(rf"1\nprocess {holder.pid} of user {getpass.getuser()}, since 2\S+Z, for a long job", said)
    waiter = start('lock "$1" 60 other; echo $?')
    holder.kill()
    assert waiter.communicate()[0] == "0\n"


@everywhere
def test_rivals_take_turns(start, base):
    turn = 'lock "$1" 120 count && mkdir inside && echo . >>count && rmdir inside; unlock'
    rivals = [start(f"for _ in 1 2 3 4 5; do {turn}; done") for _ in range(4)]
    assert {rival.communicate()[0] for rival in rivals} == {""}
    assert (base / "count").read_text() == ".\n" * 20


@pytest.mark.parametrize(("file", "argument"), [('"$1/lock"', ""), ("file", "file")])
def test_a_holder_that_only_took_flock_keeps_it_out_and_is_named(start, file, argument):
    holder = start(f'mkdir "$1"; exec 9>>{file}; flock 9; echo held; read -r _')
    assert holder.stdout.readline() == "held\n"
    said = start(f'lock "$1" 0 other {argument} || lock_holder').communicate()[0]
    assert said.startswith(f"process {holder.pid} of user ")


@pytest.mark.parametrize("tools", ["busybox"], indirect=True)
def test_a_flag_that_a_released_server_raised_keeps_it_out(start, base):
    (base / "a lock/flags").mkdir(parents=True)
    os.mkfifo(flag := base / "a lock/flags/0123abcd.1")
    with flag.open("r+b", buffering=0):
        assert start('lock "$1" 0 other; echo $?').communicate()[0] == "1\n"
    assert start('lock "$1" 60 other; echo $?').communicate()[0] == "0\n"


@everywhere
def test_a_lock_that_cannot_be_made_says_so(start, base):
    (base / "a lock").touch()
    assert start('lock "$1" 60 other 2>/dev/null; echo $?').communicate()[0] == "2\n"
