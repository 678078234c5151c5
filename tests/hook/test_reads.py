"""The short way for reads: it is taken, it loads little, and it passes nothing that the pipeline would stop."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from shellkeep.engine.call import Call, Caller
from shellkeep.engine.core import Core
from shellkeep.engine.pipeline import examine
from shellkeep.errors import ShellkeepError
from shellkeep.gate.policy import Allow
from shellkeep.gate.verdict import Risk
from shellkeep.hook import gating
from shellkeep.hook.digest import SettingsDigest, load_settings
from shellkeep.hook.events import ShellEvent
from shellkeep.hook.reads import let_read_pass
from tests.hook.clients import Client, logged

HEAVY = {"asyncio", "pydantic", "typer", "subprocess", "platformdirs", "re2"}


def loaded(client, name, command):
    done = client.send(client.event(name, command), program=[sys.executable, "-X", "importtime", "-m", "shellkeep"])
    assert done.returncode == 0
    return set(re.findall(r"\| +(\w+)$", done.stderr.decode(), re.MULTILINE))


@pytest.mark.parametrize("place", ["named", "usual", "xdg"])
def test_from_the_second_event_on_a_read_loads_no_engine_and_is_still_logged(person, monkeypatch, place):
    if place != "named":
        del person.env["SHELLKEEP_CONFIG"]
        person.env |= {"XDG_STATE_HOME": str(person.folder / "xdg")} if place == "xdg" else {}
        state = "xdg/shellkeep" if place == "xdg" else "home/.local/state/shellkeep"
        person.settings = person.settings.model_copy(update={"state_dir": person.folder / state})
    client, command = Client(person, "claude"), "git status; cat *.md | head"
    assert "pydantic" in loaded(client, "PreToolUse", command)
    assert (loaded(client, "PreToolUse", command) | loaded(client, "PostToolUse", command)) & HEAVY == set()
    assert len(logged(person, "finished", 2)) == 2
    for name in ("call", "located", "verdict"):
        slow, quick = ({k: v for k, v in e.items() if k not in ("time", "server")} for e in person.events(name))
        assert slow == quick


def test_changed_settings_hold_at_once(person):
    client = Client(person, "claude")
    assert client.before("ls")[0] == "allow"
    person.configure(deny=["ls"])
    assert [client.before("ls")[0] for _ in range(2)] == ["deny"] * 2
    person.configure()
    person.env["SHELLKEEP_DENY"] = "ls"
    assert client.before("ls")[0] == "deny"


def test_the_users_own_rules_hold_as_they_are_now(person):
    rules = person.folder / "own.rules"
    rules.write_text("")
    person.configure(rules=["own.rules"])
    client = Client(person, "claude")
    assert [client.before(command)[0] for command in ("uptime", f"cat {rules}")] == ["allow", "deny"]
    rules.write_text("uptime = destructive: wakes the disks\n")
    assert client.before("uptime")[0] == "ask"
    rules.write_text("uptime destructive\n")
    assert b"line 1" in client.send(client.event("PreToolUse", "ls")).stderr


def test_a_damaged_digest_only_costs_time(person):
    client = Client(person, "claude")
    client.before("ls")
    (digest,) = (person.settings.state_dir / "hook-settings").iterdir()
    digest.write_text("[")
    assert client.before("ls")[0] == "allow"
    assert "pydantic" not in loaded(client, "PostToolUse", "ls")


async def test_it_passes_exactly_the_reads_that_the_pipeline_does(person):
    hosts = {"local": {"deny": ["uptime"], "credential_exempt": ["open/.env"]}}
    person.configure(hosts=hosts, deny=["ps"], credential_patterns=["*.vault"])
    given = "mkdir open; touch .env open/.env a.vault ./-delete; ln -s .env plain; ln -s ../state state; git init -q r"
    subprocess.run(f"{given}; git -C r config core.fsmonitor ./x", shell=True, cwd=person.work, check=True)
    stopped = ["cat plain", "cat pl*", "cat a.vault", "cat state/x", "git -C r status", "find *", "ps", "uptime"]
    files = sorted(Path(__file__).parents[1].glob("cases/risk*.tsv"))
    rows = [row for file in files for row in file.read_text().splitlines()]
    commands = [*stopped, "cat open/.env", *(row.split("\t")[1] for row in rows if row.startswith("read\t"))]
    core = Core(load_settings(person.env), person.env, approvals_across_runs=True)
    digest, quick, slow = SettingsDigest.recall(person.env), [], []
    try:
        for command in commands:  # judged only
            event = ShellEvent("codex", "", "prompt", command, str(person.work), True, None, "", None, False, False, 0)
            quick += [command] if let_read_pass(event, digest, person.env) else []
            try:
                case = await examine(call := Call(core, Caller(), "hook", {}), gating._action(call, event))
            except ShellkeepError:
                continue
            slow += [command] if (case.decision, case.judgement.verdict.risk) == (Allow(), Risk.READ) else []
    finally:
        await core.close()
    assert (quick, quick[0], len(quick) > 100) == (slow, "cat open/.env", True)
    assert os.listdir(person.work / "open") == [".env"]
