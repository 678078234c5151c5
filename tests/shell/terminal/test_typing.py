"""What `prepare` tells the gate, against real shells. `victim` stands for a command that must not go unjudged."""

import os
import sys

import pytest

from shellkeep.errors import InvalidRequest
from shellkeep.output.redact import Redactor
from shellkeep.shell.machine import Machine
from shellkeep.shell.terminal import Terminal
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.local import LocalTarget
from tests.shell.launching import launch_in, only, with_proc
from tests.support.fixtures import need

BASH = "bash --norc"
PROMPT = "[#$%>] $"


async def test_a_line_is_judged_when_enter_sends_it(start, place):
    shell = await start("sh", PROMPT)
    await shell.type("mkdir sub; cd sub; echo $((6 * 7))\n", wait_for="42")
    await shell.type("junk", "Ctrl-U")
    await shell.type("vicx", "Backspace")
    assert shell.typing.lines == []
    typing = await shell.prepare("tim", "Enter")
    assert (typing.lines, typing.unknown, typing.pending) == (["victim"], False, "vic")
    assert typing.folder == (f"{place.folder}/sub" if place.has_proc else None)
    assert (await shell.prepare("\x03a\rb\r\nc\x0fd")).lines == ["a", "b", "c"]


@with_proc
@pytest.mark.parametrize(
    "command",
    [f"exec {BASH}", "zsh -f", "fish --no-config", "busybox sh", "cat | sh", "script -qc sh /dev/null", "./alias -i"],
)
async def test_every_kind_of_shell_is_recognised(start, place, command):
    if (program := command.split()[0]) in ("zsh", "fish", "busybox", "script"):
        need(program, "bsdutils" if program == "script" else program)
    os.symlink("/bin/bash", f"{place.folder}/alias")
    shell = await start(command)
    assert (await shell.prepare("victim\n")).lines == ["victim"]


@with_proc
async def test_a_script_and_a_program_started_from_a_shell_get_their_answers_unjudged(start, place):
    place.sh("""echo 'printf "ok? "; read -r a; echo "got $a"' >ask""")
    shell = await start(BASH, PROMPT)
    await shell.type("sh ask\n", wait_for=r"ok\?")
    await shell.type("yes (really\n", wait_for="got yes")
    assert shell.typing.lines == []
    await shell.type(f"{sys.executable} -q\n", wait_for=">>>")
    await shell.type("print(6 * 7)\n", wait_for="42")
    assert shell.typing.lines == []
    assert (await shell.prepare("exit()\nvictim\n")).lines == ["victim"]
    assert (await shell.prepare("\x04victim\n")).lines == ["victim"]
    assert "victim" in (await shell.prepare("1\necho '\nexit()\nvictim\n'\n")).lines


@only("local", "docker")
async def test_what_is_typed_while_a_command_runs_is_judged(start):
    shell = await start("sh", PROMPT)
    await shell.type("echo $((6 * 7)); sleep 300\n", wait_for="42")
    assert (await shell.prepare("victim\n")).lines == ["victim"]


@only("local")
async def test_what_is_typed_before_a_shell_starts_is_judged(start):
    assert (await (await start("echo up; sleep 300; exec bash", "up")).prepare("victim\n")).lines == ["victim"]
    assert (await (await start("echo up; sleep 300; read x", "up")).prepare("answer\n")).lines == []


@only("local", "docker")
async def test_text_that_a_program_leaves_behind_never_runs_unjudged(start, place):
    need("less", "less")
    place.sh("seq 500 >lines")
    shell = await start("sh" if place.box else BASH, PROMPT)
    await shell.type("less lines\n", wait_for="^39$")
    await shell.type("q", wait_for=PROMPT)
    await shell.type("less lines\n", wait_for="^39$")
    assert (shell.typing.lines, shell.typing.unknown) == (["less lines"], False)
    await shell.terminal.send(await shell.prepare("q\n"))
    await shell.screen(PROMPT)
    await shell.type("sh -c 'stty raw; echo $((6 * 7)); dd bs=1 count=1; stty sane'\n", wait_for="42")
    with pytest.raises(InvalidRequest, match="took over"):
        await shell.type("qtouch victim\n")
    assert (await shell.prepare(None, "Enter")).unknown
    assert "victim" not in place.sh("ls")


@with_proc
async def test_a_line_for_a_program_that_has_since_ended_is_not_entered(start, place):
    shell = await start(BASH, PROMPT)
    await shell.type("sh -c 'echo $$ >pid; echo $((6 * 7)); read x'\n", wait_for="42")
    typing = await shell.prepare("touch victim\n")
    assert typing.lines == []
    place.sh("kill $(cat pid)")
    await shell.screen("Terminated")
    with pytest.raises(InvalidRequest, match="took over"):
        await shell.terminal.send(typing)


@only("local")
async def test_lines_for_a_shell_that_a_program_starts_are_not_entered(start, place):
    program = await start("printf '? '; read x; $x")
    with pytest.raises(InvalidRequest, match="took over"):
        await program.type("sh\ntouch victim\n")


@only("local", "docker")
async def test_an_unfinished_command_is_judged_once_it_is_whole(start, place):
    shell = await start("sh" if place.box else BASH, PROMPT)
    for whole in ("echo a\\\nb", "echo 'a\nb'", "for i in 1; do\necho $i\ndone", "cat <<E\nx\nE", "echo a |\ncat"):
        *opening, last = whole.split("\n")
        for line in opening:
            await shell.type(line + "\n", wait_for="^> $")
            assert shell.typing.lines == []
        await shell.type(last + "\n", wait_for="[#$] $")
        assert (shell.typing.lines, shell.typing.unknown) == ([whole], False)
    # After a syntax error or a comment, the shell does not wait for more.
    for first in ("if ;", "true # it's", "if ; echo '", "echo `if`", "[[ a b 'end of file' ]]"):
        assert (await shell.prepare(f"{first}\nvictim\n")).lines == [first, "victim"]
    assert "victim" in (await shell.prepare("read x\necho '\nvictim\n")).lines


@only("local")
async def test_a_line_that_the_shell_alters_is_unknown(start):
    shell = await start(BASH, PROMPT)
    for text, keys in [("ec", ["Tab"]), (None, ["Up"]), ("ab", ["Left"]), ("!!", []), ("^a^b", []), ("a\x1b[D", [])]:
        assert (await shell.prepare(text, *keys, "Enter")).unknown
    assert (await shell.prepare("a", "Ctrl-X", "Ctrl-E")).unknown
    await shell.type(None, "Up")
    assert not shell.typing.unknown
    assert (await shell.prepare("\n")).unknown
    assert not (await shell.prepare("\x03echo 'hi!x' $! \"hi!\"\n")).unknown


@only("local")
async def test_a_password_is_flagged_and_masked_from_then_on(start, redactor):
    password = "plum-" + os.urandom(6).hex()
    shell = await start(BASH, PROMPT)
    await shell.type(f"{sys.executable} -c 'import getpass; print(getpass.getpass())'\n", wait_for="Password:")
    await shell.type(password[:9])
    assert shell.typing.secret
    screen = await shell.type(password[9:] + "\n", wait_for="REDACTED")
    assert (shell.typing.password, shell.typing.lines, shell.typing.pending) == (password, [], "")
    assert password[9:] not in screen.text + redactor.redact(password) + repr(shell.typing)


@only("local")
async def test_turning_echo_off_does_not_get_a_line_past_the_gate(start):
    shell = await start("stty -echo; PS1=Password: sh", "Password:")
    typing = await shell.prepare("victim\n")
    assert (typing.lines, typing.secret) == (["victim"], True)


@only("ssh")
async def test_ssh_counts_as_a_shell(start, place):
    server = place.sshd
    options = f"-F none -o UserKnownHostsFile=hosts -o StrictHostKeyChecking=accept-new -i {server.key_path}"
    remote = await start(f"ssh {options} -t -p {server.port} 127.0.0.1 sh", PROMPT)
    typing = await remote.prepare("victim\n")
    assert (typing.lines, typing.folder) == (["victim"], None)


@only("local")
async def test_bad_or_stale_input_is_refused(start):
    program = await start("printf '? '; cat")
    with pytest.raises(InvalidRequest, match=r"Enter, Tab.*Ctrl-A"):
        await program.prepare(None, "Entre")
    for text in ("x" * 100_001, "\n" * 1001, "\x03" * 201, "\ud800"):
        with pytest.raises(InvalidRequest):
            await program.prepare(text)
    stale = await program.prepare("a")
    await program.type("b")
    with pytest.raises(InvalidRequest, match="Other input"):
        await program.terminal.send(stale)


@only("local", "docker")
async def test_a_long_here_document_ends_at_its_delimiter(start):
    shell = await start("sh", PROMPT)
    document = "cat <<'E'\n" + "it's text\n\n" * 200 + "E"
    assert (await shell.prepare(f"{document}\nvictim\n")).lines == [document, "victim"]
    assert (await shell.prepare('cat <<E"O"F\ntext\nEOF\nvictim\n')).lines == ['cat <<E"O"F\ntext\nEOF', "victim"]


async def test_sudo_gets_its_password_unjudged_and_its_shell_is_judged(debian_container, store):
    box = debian_container
    machine = Machine(DockerTarget(LocalTarget(), box.name, program=box.engine.program, user="withpass"))
    terminal = await Terminal.start(machine, await launch_in(machine, "/tmp", "sudo -k -i"), Redactor(), store)
    try:
        assert (await terminal.screen("password")).matched
        typing = await terminal.prepare(box.password, ["Enter"])
        assert (typing.secret, typing.lines) == (True, [])
        await terminal.send(typing)
        assert (await terminal.screen("# $")).matched
        typing = await terminal.prepare("victim\n")
        assert (typing.secret, typing.lines) == (False, ["victim"])
    finally:
        survivors = await terminal.close()
        await machine.close()
    assert survivors == []
