import asyncio
import os
import signal
import subprocess

import pytest

from shellkeep import InvalidRequest, Refused, ShellkeepError
from shellkeep.requests.desk import Desk
from tests.support.agent import (
    audit_events,
    connect,
    engine,
    environment,
    eventually,
    long_sleep,
    made_up_secret,
    running,
)
from tests.support.proxy import Proxy

LOAD = "cat conf >>loaded"


@pytest.fixture
async def keep(open_engine, work):
    (work / "conf").write_text("old\n")
    return await open_engine(ask="never")


def edit(keep, **trial):
    return keep.server_file_edit("conf", "old", "new", **trial)


async def test_a_file_stays_if_verify_passes_and_else_the_old_one_is_applied(place, there):
    place.sh("echo old >conf; chmod 640 conf")
    write = {"path": f"{place.folder}/conf", "host": place.host, "container": place.container}
    write |= {"apply": f"cd {place.folder}; {LOAD}", "verify": f"tail -n 1 {place.folder}/loaded | grep good"}
    with pytest.raises(
        ShellkeepError, match=r"verify failed with exit code 1, so .* restored.* ran again, with success"
    ):
        await there.server_file_write(content="a longer, bad one\n", mode="600", **write)
    assert place.sh("stat -c %a conf; cat conf") == "640\nold\n"
    assert "verify passed" in (await there.server_file_write(content="good\n", **write)).result
    assert place.sh("cat loaded conf") == "a longer, bad one\nold\ngood\ngood\n"


async def test_a_failed_apply_is_rolled_back_and_a_new_file_removed(keep, work, state):
    with pytest.raises(ShellkeepError, match=r"(?s)apply failed with exit code 3.*removed again.*FAILED.*no good"):
        await keep.server_file_write("added", "x", apply="echo no good; exit 3", verify="touch verified")
    assert (os.listdir(work), os.listdir(state / "trials")) == (["conf"], [])
    assert "echo no good; exit 3" in [event.get("command") for event in audit_events(state)]


@pytest.mark.parametrize("hanging", ["apply", "verify"])
async def test_what_hangs_is_ended_and_rolled_back_in_time(keep, work, hanging):
    sleep = long_sleep()
    with pytest.raises(ShellkeepError, match=r"not verified within 2 s .*restored"):
        await edit(keep, revert_after=2, **{hanging: f"! grep new conf || {sleep}"})
    await eventually(lambda: not running(sleep))
    assert (work / "conf").read_text() == "old\n"


async def test_after_a_failed_validate_no_service_stays_on_the_bad_file(keep, work):
    with pytest.raises(ShellkeepError, match="check failed"):
        await edit(keep, validate="grep old conf", apply=LOAD)
    assert not (work / "loaded").exists()
    with pytest.raises(ShellkeepError, match="apply then ran on the old file"):
        await edit(keep, validate=f"{LOAD}; false", apply=LOAD)
    assert (work / "loaded").read_text() == "new\nold\n"


async def test_the_record_of_a_trial_holds_what_stayed(keep, work):
    with pytest.raises(ShellkeepError, match="verify failed"):
        await edit(keep, verify="false")
    assert (await keep.change_list()).changes == []
    await keep.change_undo((await edit(keep, revert_after=30)).change_id)
    assert (work / "conf").read_text() == "old\n"


async def test_what_was_written_meanwhile_is_not_lost(keep, work, state):
    with pytest.raises(ShellkeepError, match="changed meanwhile"):
        await edit(keep, verify="echo theirs >conf; false")
    assert [path.read_text() for path in (work / "conf", *state.glob("trials/*/later"))] == ["old\n", "theirs\n"]


@pytest.mark.parametrize("name", ["apply", "verify"])
async def test_both_commands_pass_the_gate_and_stand_in_the_preview(open_engine, work, name):
    (work / "conf").write_text("old\n")
    keep = await open_engine(deny=["reboot"])
    with pytest.raises(Refused, match="deny rule"):
        await edit(keep, **{name: "reboot"})
    with pytest.raises(InvalidRequest, match=f"{name} is not a valid"):
        await edit(keep, **{name: 'echo "open'})
    asked = await edit(keep, **{name: "rm -r cache"})
    assert (asked.risk, "rm -r cache" in asked.preview, (work / "conf").read_text()) == ("destructive", True, "old\n")


class Door:
    """An sshd that reads a file of settings, behind a link that can be cut."""

    def __init__(self, sshd, link, folder):
        self.sshd, self.link = sshd, link
        self.config = {"ask": "never", "state_dir": str(folder / "state")}
        self.config["hosts"] = {"far": {"ssh": f"{sshd.user}@127.0.0.1:{link.port}", "key_path": str(sshd.key_path)}}
        self.reload = f"kill -HUP {sshd.pid}"
        self.edit = {"path": str(sshd.config), "old_string": "# settings", "apply": self.reload}

    def lets_in(self):
        options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oBatchMode=yes"]
        login = ["ssh", "-F", "none", "-i", self.sshd.key_path, *options, f"ssh://{self.sshd.address}", "true"]
        return subprocess.run(login, capture_output=True).returncode == 0


@pytest.fixture
def door(new_sshd, tmp_path, client_home):
    sshd = new_sshd()
    with Proxy(sshd.port) as link:
        yield Door(sshd, link, tmp_path)


async def test_an_sshd_that_lets_nobody_in_gets_its_old_settings_back(door):
    async with engine(door.config) as keep:
        with pytest.raises(ShellkeepError, match=r"fresh login failed, so .* restored"):
            await keep.server_file_edit(new_string="DenyUsers *", verify="true", revert_after=6, **door.edit)
        await eventually(door.lets_in)
        await keep.server_file_edit(new_string="MaxAuthTries 5", verify="true", **door.edit)
    assert door.sshd.config.read_text() == "MaxAuthTries 5\n"


@pytest.mark.parametrize("setting", ["MaxAuthTries 5", "DenyUsers *"])
async def test_an_apply_that_cuts_the_link_runs_to_its_end(door, tmp_path, setting):
    wait = f"touch {tmp_path}/begun; until [ -e {tmp_path}/cut ]; do sleep 0.05; done"
    door.edit["apply"] = f"{door.reload}; {wait}; cat {door.sshd.config} >>{tmp_path}/loaded"
    good = setting.startswith("Max")
    async with engine(door.config) as keep:
        trial = {"new_string": setting, "verify": "true", "revert_after": 30 if good else 5}
        editing = asyncio.create_task(keep.server_file_edit(**trial, **door.edit))
        await eventually((tmp_path / "begun").exists)
        await asyncio.sleep(0.3)
        door.link.cut()
        (tmp_path / "cut").touch()
        [end] = await asyncio.gather(editing, return_exceptions=True)
    assert ("verify passed" in end.result) if good else ("restored to its old content" in str(end))
    assert (tmp_path / "loaded").read_text() == f"{setting}\n" + ("" if good else "# settings\n")


async def test_the_host_rolls_back_by_itself_with_the_server_dead_and_the_link_gone(door, tmp_path):
    async with connect(environment(tmp_path, door.config)) as agent:
        pid = await agent.server_pid()
        door.edit["apply"] += f"; touch {tmp_path}/applied"
        editing = asyncio.create_task(
            agent.call("server_file_edit", new_string="DenyUsers *", revert_after=5, **door.edit)
        )
        await eventually((tmp_path / "applied").exists)
        os.kill(pid, signal.SIGKILL)
        door.link.cut()
        await asyncio.gather(editing, return_exceptions=True)
    assert (door.sshd.config.read_text(), door.lets_in()) == ("DenyUsers *\n", False)
    await eventually(lambda: door.sshd.config.read_text() == "# settings\n")
    await eventually(door.lets_in)


@pytest.mark.parametrize("step", ["validate", "apply", "verify"])
async def test_what_a_secret_store_prints_in_any_step_is_masked(keep, work, state, step):
    secret, store = made_up_secret(), work / "kubectl"
    store.write_text(f"#!/bin/sh\necho {secret}\n")
    store.chmod(0o755)
    with pytest.raises(ShellkeepError, match="REDACTED") as failure:
        await edit(keep, **{step: f"{store} get secret db -o yaml; false"})
    assert secret not in f"{failure.value} {audit_events(state)}"


WAITS = "touch began; until [ -e go ]; do sleep 0.05; done"


@pytest.mark.parametrize(
    ("steps", "told"),
    [
        ({"apply": WAITS, "verify": "touch after"}, "verify could not run, so .* restored.* apply ran again"),
        ({"validate": WAITS, "apply": "touch after"}, "was written, but apply could not run.* puts the old"),
        ({"validate": f"{WAITS}; false", "apply": "touch after"}, "check failed.* restored.*apply could not run"),
    ],
    ids=["before verify", "before apply", "before apply on the old file"],
)
async def test_a_pause_between_the_steps_is_told_with_what_became_of_the_file(keep, work, steps, told):
    editing = asyncio.ensure_future(edit(keep, **steps))
    await eventually((work / "began").exists)
    with Desk(keep.settings, "page") as desk:
        desk.pause()
    (work / "go").touch()
    with pytest.raises(ShellkeepError, match=f"(?s){told}.*paused"):
        await editing
    await eventually(lambda: (work / "conf").read_text() == "old\n")
    assert not (work / "after").exists()


async def test_an_undo_says_that_it_does_not_apply_the_old_file(open_engine, work, state):
    (work / "conf").write_text("old\n")
    secret, keep, asking = made_up_secret(), await open_engine(ask="never"), await open_engine()
    change = (await edit(keep, apply=f"{LOAD}; API_TOKEN={secret} true")).change_id
    foreseen, asked = await asking.foresee_undo(change), await asking.change_undo(change)
    done = await asking.change_undo(change, confirm=True)
    redone = await keep.change_undo(done.change_id)
    for told in (foreseen.note, asked.preview, done.note, redone.note):
        assert ("may still have" in told, LOAD in told, secret in told) == (True, True, False)
    assert (work / "loaded").read_text() == "new\n"
    assert not any(secret in entry.read_text() for entry in state.glob("changes/*.jsonl"))


async def test_a_preview_promises_no_old_file_and_no_apply_where_there_is_none(open_engine):
    asked = await (await open_engine()).server_file_write("added", "x", verify="true")
    assert "Unless that passes: the host removes the file again within 60 s\n" in asked.preview
