import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.hook.clients import NAMES, Client, logged
from tests.support.agent import PROGRAM, made_up_secret


@pytest.fixture
def junk(person):
    (person.work / "junk").mkdir()
    for name in "abc":
        (person.work / "junk" / name).write_text(name)
    return person.work / "junk"


def request_id(text):
    return re.search(r"shellkeep approve (\w+)", text)[1]


@pytest.mark.parametrize("name", NAMES)
def test_each_risk_in_each_protocol(person, junk, name):
    person.configure(deny=["git push"])
    client = Client(person, name)
    assert client.before("cat .env")[0] == "deny"
    assert client.before("ls junk | wc -l")[0] == "allow"
    assert "deny rule" in client.before("git push")[1]
    assert client.before("make")[0] is None
    decision, text = client.before("rm -r junk")
    assert (decision, "3 files" in text) == ("ask" if name == "claude" else "deny", True)
    assert ("Undo: full" in text) == (name != "codex")
    assert [(event["tool"], event["client"]) for event in logged(person, "call", 5)] == [("hook", name)] * 5
    assert len(os.listdir(junk)) == 3


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("codex", {}),
        ("gemini", {}),
        ("cursor", {"cwd": ""}),
        ("claude", {"permission_mode": "bypassPermissions"}),
    ],
)
def test_where_asking_is_unsure_a_yes_in_a_terminal_lets_one_repeat_pass(person, junk, name, fields):
    client = Client(person, name, **fields)
    decision, text = client.before("rm -r junk")
    assert (decision, "confirm=true" in text) == ("deny", False)
    assert person.run("approve", request_id(text), typed="y\n").returncode == 0
    assert client.before("rm -r junk", cwd=str(junk))[0] == "deny"
    assert client.before("rm -r junk")[0] == "allow"
    assert client.before("rm -r junk")[0] == "deny"


def test_a_no_reaches_the_model(person):
    client = Client(person, "gemini")
    person.desk.decline(request_id(client.before("rm a")[1]), "I need that")
    decision, text = client.before("rm a")
    assert (decision, "I need that" in text, "Do not retry" in text) == ("deny", True, True)


async def test_while_a_person_listens_the_hook_waits_for_them(person):
    with person.desk.listening(), ThreadPoolExecutor() as pool:
        answer = pool.submit(Client(person, "cursor").before, "rm a")
        person.desk.approve((await person.request()).id)
        assert answer.result()[0] == "allow"


def test_only_a_yes_to_every_part_spares_the_clients_prompt(person):
    person.configure(allow=["make", "rm"], hosts={"local": {}})
    client = Client(person, "claude")
    commands = ["make test && ls", "rm a", "rm a; ./deploy", "rm -rf ~"]  # judged only
    assert [client.before(command)[0] for command in commands] == ["allow", "allow", None, "ask"]


@pytest.mark.parametrize(("ask", "decisions"), [("changes", ["ask", "ask"]), ("never", [None, None])])
def test_the_ask_setting(person, ask, decisions):
    person.configure(ask=ask)
    assert [Client(person, "claude").before(command)[0] for command in ("touch a", "rm a")] == decisions


def test_nothing_said_in_advance_covers_a_home_folder_however_it_is_named(person):
    home = Path(person.env["HOME"])
    (home / "junk").touch()
    (person.work / "link").symlink_to(home)
    person.configure(allow=["rm", "find"], trust_undo=True, workspace=str(person.folder))
    person.desk.grant("local", 600, "destructive")
    client = Client(person, "claude")  # it judges, and runs nothing
    wipes = [("rm -rf ~", person.work), ("rm -rf *", home), ("find . -delete", home), ("rm -rf ../home", person.work)]
    wipes += [("rm -rf link/", person.work), ("rm -rf link/*", person.work), ("rm -rf l*/", person.work)]
    assert [command for command, folder in wipes if client.before(command, cwd=str(folder))[0] == "allow"] == []
    assert [client.before(command)[0] for command in ("rm ~/j*", "rm -rf link", "rm -rf l*")] == ["allow"] * 3


def test_a_grant_and_a_pause(person):
    client = Client(person, "claude")
    person.desk.grant("local", 600)
    assert [client.before(command)[0] for command in ("touch a", "rm a")] == ["allow", "ask"]
    person.desk.pause()
    decision, text = client.before("touch a")
    assert (decision, "paused" in text, client.before("ls")[0]) == ("deny", True, "allow")


def test_what_only_zsh_would_run_is_not_let_past_the_clients_prompt(person):
    person.configure(allow=["ls"])
    person.env["SHELL"] = "/bin/zsh"
    commands = ["ls -l *.py | head", "ls *(e:'touch a':)", "printf %d 'a[$(touch a)]'"]  # judged only
    assert [Client(person, "claude").before(command)[0] for command in commands] == ["allow", None, None]


def test_the_agent_cannot_answer_for_the_person(person):
    assert Client(person, "claude").before("echo y | script -c 'shellkeep approve'")[0] == "deny"


def test_codexs_own_prompt_with_no_event_before_it(person):
    client = Client(person, "codex")
    assert [client.at_prompt(command) for command in ("ls", "rm a", "cat .env")] == ["allow", None, "deny"]


def test_another_client_behind_claude_codes_entry_is_never_told_to_ask(person):
    assert Client(person, "claude", turn_id="t").before("rm a")[0] == "deny"
    cursor = Client(person, "claude", cursor_version="3.30", tool_name="Shell", hook_event_name="preToolUse")
    assert cursor.before("rm a")[0] == "deny"
    own = Path(person.env["HOME"], ".cursor", "hooks.json")
    own.parent.mkdir()
    own.write_text(person.run("setup", "cursor", "--hook").stdout)
    assert cursor.before("rm a")[0] is None


def test_the_folder_is_the_commands_and_never_the_hooks(person, junk):
    Path(person.env["HOME"], "a").write_text("not this one")
    text = Client(person, "gemini").before("rm a b", tool_input={"command": "rm a b", "dir_path": "junk"})[1]
    assert (f"Folder: {junk}\n" in text, "2 files" in text) == (True, True)
    text = Client(person, "cursor", cwd="", workspace_roots=[]).before("rm a")[1]
    assert ("nothing was counted" in text, "Undo: full" in text, person.env["HOME"] in text) == (True, False, False)


def test_other_tools_and_events_are_left_alone(person):
    client = Client(person, "claude")
    assert client.answer(client.event("PreToolUse", "ls", tool_name="PowerShell")) == {}
    assert client.answer({"hook_event_name": "SessionStart"}) == {}


def test_byte_order_marks_and_a_command_in_words(person):
    cursor = Client(person, "cursor")
    data = json.dumps(cursor.event("beforeShellExecution", "cat .env"), indent=1).replace("\n", "\r\n")
    assert cursor.answer(("\ufeff" * 2 + data).encode())["permission"] == "deny"
    assert "rm 'a b'" in Client(person, "codex").before(["rm", "a b"])[1]


def test_secrets_stay_out_of_the_answer_and_of_all_that_is_stored(person):
    client, secret, known = Client(person, "gemini"), made_up_secret(), made_up_secret()
    person.env["SERVICE_TOKEN"] = known
    commands = [f"API_TOKEN={secret} make {known}", f"echo password={secret} {known}", f"rm {known}"]
    told = str([client.before(command) for command in commands])
    assert len(logged(person, "call", 3)) == 3
    stored = b"".join(path.read_bytes() for path in person.settings.state_dir.rglob("*.json*"))
    assert [value in told or value.encode() in stored for value in (secret, known)] == [False, False]


def refused(done):
    return (done.returncode, done.stdout, b"not let through" in done.stderr) == (2, b"", True)


@pytest.mark.parametrize("name", NAMES)
def test_bad_input_is_a_refusal(person, name):
    client = Client(person, name)
    before = {"gemini": "BeforeTool", "cursor": "beforeShellExecution"}.get(name, "PreToolUse")
    other = "PreToolUse" if name == "gemini" else "BeforeTool"
    events = [b"", b"{", b"[]", b"{}", b"\xff", b"[" * 100_000, client.event(other, "ls"), client.event("Pre", "ls")]
    events += [client.event(before, command) for command in (None, " ", 7, "ls\0", "ls \ud800")]
    assert [event for event in events if not refused(client.send(event))] == []


def test_a_huge_command_bad_settings_and_an_unknown_client_are_refusals(person):
    client = Client(person, "claude")
    assert "1 MB" in client.before("echo " + "a" * 2_000_000)[1]
    event = client.event("PreToolUse", "ls")
    assert refused(Client(person, "cluade").send(event))
    Path(person.env["SHELLKEEP_CONFIG"]).write_text("read_onyl = true")
    done = client.send(event)
    assert (refused(done), b"read_only" in done.stderr) == (True, True)


@pytest.mark.parametrize("fault", ["lambda *_: 1 / 0", "lambda *_: sys.exit(0)", "lambda *_: signal.pause()"])
def test_a_crash_or_a_hang_is_a_refusal(person, fault):
    broken = f"import signal, sys, shellkeep.hook.main as m; m._rule = {fault}; m.DEADLINE_SECS = 1; m.answer('codex')"
    client = Client(person, "codex")
    assert refused(client.send(client.event("PreToolUse", "ls"), program=[sys.executable, "-c", broken]))


def test_a_change_that_cannot_be_logged_is_refused_and_a_read_is_not(person):
    person.settings.state_dir.mkdir(exist_ok=True)
    (person.settings.state_dir / "audit").touch()
    client = Client(person, "claude")
    assert [client.before(command)[0] for command in ("ls", "touch a")] == ["allow", "deny"]


@pytest.mark.parametrize("name", NAMES)
def test_the_printed_registration_runs(person, name):
    hooks = json.loads(person.run("setup", {"claude": "Claude Code"}.get(name, name), "--hook").stdout)["hooks"]
    before, (entry,) = next(iter(hooks.items()))
    handler = entry if name == "cursor" else entry["hooks"][0]
    assert handler["timeout"] == (90_000 if name == "gemini" else 90)
    event = json.dumps(Client(person, name).event(before, "rm a"))
    env = {key: person.env[key] for key in ("PATH", "HOME")}
    done = subprocess.run(handler["command"], shell=True, input=event, env=env, capture_output=True, text=True)
    assert ("Command: rm a" in done.stdout, len(person.events("previewed"))) == (True, 1)
    assert handler["command"].endswith(f"hook {name}") and os.path.dirname(PROGRAM[0]) in handler["command"]
