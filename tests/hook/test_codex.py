"""The real Codex, from what `shellkeep setup` prints to a command taken back."""

import re

import pytest

from tests.hook.clients import logged
from tests.hook.codex.client import HERE, Codex
from tests.support.fixtures import need_npm_packages


@pytest.fixture(scope="module", autouse=True)
def installed(bubblewrap):
    need_npm_packages(HERE)


def test_through_the_hook(person):
    junk = person.work / "junk"
    junk.mkdir()
    (junk / "notes").write_text("keep me")
    (person.work / ".env").write_text("NAME=not for the model")
    with Codex.start(person.env, hooks=person.run("setup", "codex", "--hook").stdout) as codex:
        codex.trust_hooks(person.work)
        codex.open(person.work, approvals="untrusted")  # left to itself, it then asks even before `ls`
        assert "keep me" in codex.shell("cat junk/notes")
        told = codex.shell("cat .env")
        assert ("Blocked" in told, "not for the model" in told) == (True, False)

        told = codex.shell("rm -r junk")
        assert ("1 file" in told, junk.exists()) == (True, True)
        assert person.run("approve", re.search(r"shellkeep approve (\w+)", told)[1], typed="y\n").returncode == 0
        told = codex.shell("rm -r junk")
        assert (junk.exists(), codex.asked) == (False, [])
        assert person.run("undo", re.search(r"shellkeep undo ([\w-]+)", told)[1], typed="y\n").returncode == 0
        assert (junk / "notes").read_text() == "keep me"

        codex.answers = [{"decision": "accept"}]
        codex.shell("touch made")
        assert (len(codex.asked), (person.work / "made").exists()) == (1, True)
        person.desk.pause()
        assert ("paused" in codex.shell("touch more"), (person.work / "more").exists()) == (True, False)
        assert [event["client"] for event in logged(person, "call", 6) if event["tool"] == "hook"] == ["codex"] * 6


def test_through_mcp_with_its_dialog(person):
    (person.work / "a").touch()
    yes = {"action": "accept", "content": {}}
    # By default Codex starts a turn without a server that is not up yet.
    config = person.run("setup", "codex").stdout + "required = true\nstartup_timeout_sec = 120\n"
    with Codex.start(person.env, config=config) as codex:
        codex.open(person.work, approvals="on-request")

        def remove(answer):
            codex.answers = [yes, answer]  # its own question about the tool comes first
            return codex.use("server_run", {"command": "rm a", "confirm": True}, namespace="mcp__shellkeep")

        assert "needs_confirmation" in remove({"action": "cancel"})
        assert ("Do not retry" in remove({"action": "decline"}), (person.work / "a").exists()) == (True, True)
        assert ('"exit_code":0' in remove(yes), (person.work / "a").exists()) == (True, False)
    assert ["Command: rm a" in question["message"] for question in codex.asked[1::2]] == [True] * 3
    assert [(e["state"], e["by"]) for e in person.events("request")] == [("declined", "dialog"), ("used", "dialog")]
