import json
import os
import re

import pytest

from tests.hook.clients import NAMES, Client


def changes(person):
    return json.loads(person.run("changes", "--json").stdout)


@pytest.mark.parametrize("name", NAMES)
def test_what_the_clients_own_shell_did_is_undone(person, name):
    person.configure(allow=["rm"])
    (person.work / "a").write_text("one")
    (person.work / "b").write_text("two")
    client, command = Client(person, name), "rm a; echo new > b"
    assert client.before(command)[0] is None
    note = client.run(command)
    (change,) = changes(person)
    assert (change["command"], sorted(map(os.path.basename, change["paths"]))) == (command, ["a", "b"])
    assert note is None if name == "cursor" else f"shellkeep undo {change['id']}" in note
    record = {(e["server"], e["call"]) for kind in ("started", "change", "finished") for e in person.events(kind)[:1]}
    assert (len(record), person.events("change")[0]["change_id"]) == (1, change["id"])
    assert person.events("change")[0]["paths"] == change["paths"]
    assert person.run("undo", change["id"], typed="y\n").returncode == 0
    assert [(person.work / name).read_text() for name in "ab"] == ["one", "two"]


def test_a_yes_at_the_clients_prompt_and_a_failure_are_logged(person):
    (person.work / "a").write_text("one")
    client, command = Client(person, "claude"), "rm a missing"
    assert client.before(command)[0] == "ask"  # turned down, so no event follows
    assert client.before(command)[0] == "ask"
    (person.work / "a").unlink()
    assert "undo" in client.after(command, hook_event_name="PostToolUseFailure", error="Exit code 1\nrm: missing")
    (finished,) = person.events("finished")
    assert (finished["exit_code"], finished["server"]) == (1, person.events("started")[1]["server"])
    assert [event["by"] for event in person.events("approved")] == ["client"]
    assert len(changes(person)) == 1


def test_the_clients_prompt_says_that_edits_made_while_it_is_open_are_not_saved(person):
    (person.work / "a").write_text("one")
    client = Client(person, "claude")
    texts = [client.before(command)[1] for command in ("rm a", "dropdb shop")]
    assert [("Undo: full" in text, "copy is made as this is asked" in text) for text in texts] == [
        (True, True),
        (False, False),
    ]


def test_a_change_whose_end_was_never_reported_can_be_undone(person):
    (person.work / "a").write_text("one")
    Client(person, "claude").before("rm a")
    (person.work / "a").unlink()
    (id,) = re.findall(r"chg-\w+", person.run("changes").stderr)
    assert person.run("undo", id, typed="y\n").returncode == 0
    assert (person.work / "a").read_text() == "one"


def test_trust_undo_covers_what_can_wholly_be_undone_in_the_project(person):
    person.configure(trust_undo=True)
    person.env["NAME"] = "a"
    for path in (person.work / "a", person.folder / "outside"):
        path.write_text("text")
    claude, in_background = Client(person, "claude"), {"command": "rm a", "run_in_background": True}
    assert claude.before("rm ../outside")[0] == "ask"
    assert claude.before("rm $NAME")[0] == "ask"
    assert claude.before("rm a", tool_input=in_background)[0] == "ask"
    assert Client(person, "codex").before("rm a")[0] == "deny"
    assert Client(person, "cursor", cwd="").before("rm a")[0] == "deny"
    assert claude.before("rm a")[0] == "allow"
    assert "undo" in claude.run("rm a")
    person.env["CLAUDE_PROJECT_DIR"] = str(person.work)
    assert claude.before("rm outside", cwd=str(person.folder))[0] == "ask"


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("echo {} >.claude/settings.json", None),
        ("rm link/settings.json", None),
        ("rm -r .cla*", None),
        ("echo {} >.mcp.json", None),
        ("mkdir .gemini", None),
        ("echo text >.claude/worktrees/fix/a", "allow"),
    ],
)
def test_trust_undo_does_not_vouch_for_a_change_to_a_clients_settings(person, command, answer):
    person.configure(trust_undo=True)
    (person.work / ".claude/worktrees/fix").mkdir(parents=True)
    (person.work / ".claude/settings.json").write_text("{}")
    (person.work / "link").symlink_to(".claude")
    assert Client(person, "claude").before(command)[0] == answer


def test_trust_undo_does_not_vouch_for_a_change_in_plan_mode(person):
    person.configure(trust_undo=True)
    claude = Client(person, "claude", permission_mode="plan")
    assert (claude.before("touch a")[0], claude.before("ls")[0]) == (None, "allow")
