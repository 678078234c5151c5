"""`shellkeep log` picks whole calls out of what a real engine logged."""

import json
from contextlib import closing
from datetime import datetime, timedelta

import pytest
from typer.testing import CliRunner

from shellkeep import ShellkeepError
from shellkeep.audit.log import AuditLog
from shellkeep.cli.app import app
from tests.support.person import Person

JOB, SLOW = "seq 25; exit 4", "sleep 30"


@pytest.fixture(scope="module")
async def person(tmp_path_factory, anyio_backend):
    with Person(tmp_path_factory.mktemp("log")) as person:
        person.configure(hosts={"local": {"groups": ["Here"]}}, deny=["shred"])
        async with person.engine(approvals_across_runs=True) as keep:
            await keep.server_run("echo Needle | tr N n")
            await keep.server_run("exit 2")
            await keep.server_run(SLOW, timeout=0.1)
            await keep.server_job((await keep.server_run(JOB, background=True)).job_id, "wait")
            await keep.server_run("rm waits")
            person.desk.decline((await keep.server_run("rm declined")).request_id, "not today")
            for command, host in (("shred x", None), ("uptime", "a b")):
                with pytest.raises(ShellkeepError):
                    await keep.server_run(command, host=host)
        yield person


def log(person, *arguments):
    return CliRunner().invoke(app, ["log", *arguments], env=person.env, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("arguments", "commands"),
    [
        (["--outcome", "failed"], ["exit 2", SLOW, JOB, "uptime"]),
        (["--outcome", "failed", "--last", "2"], [JOB, "uptime"]),
        (["--outcome", "Timed-Out"], [SLOW]),
        (["--outcome", "refused"], ["rm declined", "shred x"]),
        (["--outcome", "waiting"], ["rm waits"]),
        (["--outcome", "declined", "--outcome", "timed-out"], [SLOW, "rm declined"]),
        (["--risk", "destructive"], ["rm waits", "rm declined", "shred x"]),
        (["--host", "A B"], ["uptime"]),
        (["--host", "@here", "--outcome", "failed"], ["exit 2", SLOW, JOB]),
        (["--text", "NEEDLE"], ["echo Needle | tr N n"]),
        (["--text", "not today"], ["rm declined"]),
        (["--text", "timed out"], [SLOW]),
        (["--since", "1h", "--text", "exit 2"], ["exit 2"]),
        (["--until", "1h"], []),
        (["--since", f"{datetime.now() + timedelta(days=2):%Y-%m-%d}"], []),
    ],
)
def test_filters(person, arguments, commands):
    events = map(json.loads, log(person, "--json", *arguments).splitlines())
    assert [event["command"] for event in events if "command" in event] == commands


def test_a_call_comes_with_what_later_became_of_it(person):
    shown = log(person, "--outcome", "declined", "--outcome", "failed")
    for text in ("from library", "declined: request", "not today", "(exit 4)"):
        assert text in shown


@pytest.mark.parametrize(("flag", "value", "advice"), [("--since", "soon", "30m"), ("--host", "@none", "group")])
def test_a_bad_filter_says_what_to_give(person, flag, value, advice):
    done = person.run("log", flag, value)
    assert (done.returncode != 0, done.stdout, advice in done.stderr) == (True, "", True)


@pytest.mark.parametrize(
    ("host", "pods"), [("API", "ab"), ("@shop", "ab"), ("api/b", "b"), ("ap, api/b", "b"), ("ap", "")]
)
def test_a_selectors_pods_are_found_under_its_name(tmp_path, host, pods):
    with Person(tmp_path) as person, closing(AuditLog(tmp_path / "state/audit", max_bytes=1 << 20)) as written:
        person.configure(hosts={"api": {"selector": "app=api", "groups": ["shop"]}})
        for name in ("api/a", "api/b", "other/api"):
            written.event("session_opened", host=name)
        events = map(json.loads, log(person, "--json", "--host", host).splitlines())
    assert [event["host"] for event in events] == [f"api/{pod}" for pod in pods]
