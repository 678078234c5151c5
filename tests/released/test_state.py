"""What the release stored opens whole."""

import json
import os
import subprocess
import tomllib

import pytest

from shellkeep import Settings
from tests.released.state import CONF, ENVIRONMENT, ROOT, SECRET, STATE, WORK, become_web
from tests.support.agent import PROGRAM, audit_events, connect


@pytest.fixture
async def agent(ids):
    async with connect(ENVIRONMENT, cwd=ROOT) as agent:
        yield agent


def shellkeep(*arguments, **options):
    done = subprocess.run([*PROGRAM, *arguments], env=ENVIRONMENT, capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_settings(ids):
    loaded = Settings.load(ENVIRONMENT).model_dump(mode="json", exclude_unset=True)
    assert loaded == tomllib.loads((ROOT / "config.toml").read_text())


def test_audit_log(ids):
    events = audit_events(STATE)
    assert [json.loads(line) for line in shellkeep("log", "--json").splitlines()] == events
    shown = shellkeep("log")
    for event in events:
        for field in ("command", "text", "reason", "message", "checkpoint", "job", "session"):
            lines = event.get(field, "").splitlines()
            assert [line for line in lines[:20] + lines[-20:] if line not in shown] == [], event["event"]
    assert "interrupted" not in shown


async def test_jobs_and_their_index(agent, ids):
    listed = {job["job_id"]: (job["status"], job["exit_code"]) for job in (await agent.call("server_job"))["jobs"]}
    assert listed == {
        ids["failed_job"]: ("done", 4),
        ids["unread_job"]: ("done", 0),
        ids["stopped_job"]: ("stopped", 143),
        ids["expired_job"]: ("done", 124),
    }
    # With two hosts and none named, only the index can say where a job is.
    assert (await agent.call("server_job", job_id=ids["failed_job"]))["result"] == ""
    again = await agent.call("server_job", job_id=ids["failed_job"], offset=0)
    assert again["result"].split() == [str(number) for number in range(1, 26)]
    assert (await agent.call("server_job", job_id=ids["expired_job"]))["timed_out"]
    assert SECRET in (STATE / "jobs" / ids["unread_job"] / "log.0").read_text()
    masked, rest = (await agent.call("server_job", job_id=ids["unread_job"]))["result"].split()
    assert (masked[:10], rest) == ("[REDACTED:", "unread")


async def test_backups(agent, ids):
    (WORK / "app.conf").chmod(0o600)
    await agent.call("server_file_write", **CONF, from_backup=ids["backup"])
    assert ((WORK / "app.conf").read_text(), (WORK / "app.conf").stat().st_mode & 0o777) == ("port = 80\n", 0o640)


async def test_checkpoints(agent, ids):
    session = {"session_id": await agent.session(workspace=str(WORK))}
    listed = (await agent.call("session_checkpoints", **session))["checkpoints"]
    assert [each["kind"] for each in listed] == ["automatic", "automatic", "undo", "undo", "automatic", "named"]
    assert (listed[-1]["id"], listed[-1]["label"]) == (ids["checkpoint"], "at first")
    assert "-port = 80\n" in (await agent.call("session_diff", **session, checkpoint_id=ids["checkpoint"]))["diff"]
    assert (await agent.call("session_restore", **session, checkpoint_id=ids["checkpoint"]))["preview"]
    await agent.call("session_restore", **session, checkpoint_id=ids["checkpoint"], confirm=True)
    assert sorted(os.listdir(WORK)) == ["app.conf", "empty", "junk", "link", "src"]
    assert ((WORK / "link").read_text(), (WORK / "src/näme 1.py").read_text()) == ("port = 80\n", "print(1)\n")
    newest = (await agent.call("session_checkpoint", **session))["checkpoint_id"]
    after = [each["id"] for each in (await agent.call("session_checkpoints", **session))["checkpoints"]]
    assert (after[0], after[2:]) == (newest, [each["id"] for each in listed])


def test_approvals(ids):
    controller, terminal = os.openpty()
    try:
        os.write(controller, b"y\n")
        assert "rm -rf never-approved" in shellkeep("approve", stdin=terminal)
        assert "never-approved" not in shellkeep("approve", stdin=terminal)
    finally:
        os.close(controller)
        os.close(terminal)


async def test_known_hosts(ids, new_sshd):
    server, strict = new_sshd(), ENVIRONMENT | {"SHELLKEEP_STRICT_HOST_KEYS": "true"}
    become_web(server)
    async with connect(strict) as agent:
        assert (await agent.call("server_run", host="web", command="echo known"))["result"] == "known\n"
    become_web(server, seed=b"an impostor")
    async with connect(ENVIRONMENT) as agent:
        assert "changed" in (await agent.error("server_run", host="web", command="true")).lower()
