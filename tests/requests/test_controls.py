import asyncio
import json
import os

import pytest

from shellkeep import InvalidRequest, Refused, classify
from shellkeep.gate.policy import Allow, Ask, Refuse, Rules, decide
from shellkeep.gate.verdict import Remote
from shellkeep.requests.controls import Controls
from shellkeep.times import parse_duration
from tests.support.agent import eventually, long_sleep, running

ASKS = "needs_confirmation"
HOSTS = {"web": {"ssh": "deploy@web.invalid", "groups": ["Front"]}, "db": {"ssh": "db.invalid"}}


def decision(person, command, host="web", also=(), **options):
    """Commands are only judged here, never run."""
    settings = person.settings
    tables = [settings.hosts[name] for name in (host, *also) if name in settings.hosts]
    remotes = {Remote(name): Rules.for_host(name, settings, [table]) for name, table in settings.hosts.items()}
    standing = Controls(settings.state_dir).standing()
    rules = Rules.for_host(host, settings, tables, also)
    return type(decide(classify(command), rules, remotes=remotes, standing=standing, **options))


async def test_a_grant_reaches_a_running_server_until_it_is_revoked(person):
    async with person.agent() as agent:
        await agent.call("server_run", command="touch a")
        assert person.run("grant", "LOCAL", "--for", "30m", typed="").returncode == 0
        (grant,) = json.loads(person.run("grants", "--json").stdout)
        assert (grant["host"], grant["risk"], 1500 < grant["expires_in_secs"] <= 1800) == ("local", "change", True)
        assert (await agent.call("server_run", command="touch a"))["exit_code"] == 0
        assert person.desk.waiting() == []
        assert (await agent.call("server_file_write", path="b", content="b"))["status"] == "done"
        assert (await agent.call("server_run", command="rm a"))["status"] == ASKS
        assert person.run("grants", "--revoke", "all").returncode == 0
        assert (await agent.call("server_run", command="touch c"))["status"] == ASKS
    assert [(event["by"], event["grant"]) for event in person.events("approved")] == [("grant", grant["id"])] * 2
    assert [len(person.events(name)) for name in ("granted", "revoked")] == [1, 1]


async def test_a_grant_runs_out(person):
    person.desk.grant("local", 0.2)
    await eventually(lambda: not person.desk.grants())
    async with person.engine() as keep:
        assert (await keep.server_run("touch a")).status == ASKS


@pytest.mark.parametrize(
    ("grant", "covered", "not_covered"),
    [
        ({}, ["touch a > b", "make && ls"], ["rm a", "sudo touch a", "ssh db touch a", "ssh other touch a"]),
        ({"risk": "destructive"}, ["rm -r a", "touch a"], ['eval "$x"', "cat x | sh", "doas rm a"]),
        (
            {"risk": "destructive", "command": "systemctl restart"},
            ["systemctl restart app && ls"],
            [
                "systemctl stop app",
                "systemctl restart app; touch a",
                "systemctl restart $(touch a)",
                "sudo systemctl restart a",
            ],
        ),
        ({"command": "rm"}, [], ["rm a"]),
        ({"command": "touch", "root": True}, ["touch a", "sudo touch a"], ["sudo mkdir a"]),
        ({"command": "rm", "root": True}, [], ["sudo rm a"]),
    ],
)
def test_what_a_grant_covers(person, grant, covered, not_covered):
    person.configure(hosts=HOSTS)
    person.desk.grant("web", 60, **grant)
    assert {command: decision(person, command) for command in covered + not_covered} == (
        dict.fromkeys(covered, Allow) | dict.fromkeys(not_covered, Ask)
    )
    assert all(decision(person, command, "db") is Ask for command in covered)


def test_as_root_needs_a_grant_for_root_and_for_every_part(person):
    person.configure(hosts=HOSTS, allow=["mkdir"])
    person.desk.grant("web", 60, "destructive")
    person.desk.grant("web", 60, command="touch")
    assert decision(person, "touch a", as_root=True) is Ask
    person.desk.grant("@front", 60, command="touch", root=True)
    assert decision(person, "touch a", as_root=True) is Allow
    for command in ["touch a; cat /root/notes", "touch a; mkdir b", "touch a > /etc/motd", "ls"]:
        assert decision(person, command, as_root=True) is Ask, command


WIPES = [
    "rm -rf /",
    "rm -rf ~",
    'rm -rf "$HOME"/',
    "rm -rf /home/ann/*",
    "cd / && rm -rf *",
    "sudo rm -rf /*",
    "ssh db rm -rf /",
    "sh -c 'rm -rf ~'",
    "find / -delete",
    "dd if=/dev/zero of=/dev/sda",
    "mkfs.ext4 /dev/nvme0n1p1",
]


@pytest.mark.parametrize("command", WIPES)
def test_nothing_given_in_advance_covers_a_wipe(person, command):
    person.configure(hosts=HOSTS, allow=["rm", command.split()[0], command])
    for host in HOSTS:
        person.desk.grant(host, 60, "destructive")
        person.desk.grant(host, 60, "destructive", command.split()[0], root=True)
    assert [decision(person, command, as_root=root) for root in (False, True)] == [Ask, Ask]
    assert decision(person, "rm -rf junk") is Allow


def test_blocked_deny_read_only_and_a_pause_outrank_a_grant(person):
    person.configure(hosts=HOSTS | {"db": {"ssh": "db.invalid", "read_only": True}}, deny=["mkdir"])
    for host in HOSTS:
        person.desk.grant(host, 60, "destructive")
    assert {decision(person, *case) for case in [("cat .env",), ("mkdir a",), ("touch a", "db")]} == {Refuse}
    person.desk.pause("web")
    assert decision(person, "touch a") is Refuse


@pytest.mark.parametrize("name", ["web", " WEB ", "@front"])
def test_a_pause_follows_its_host_under_any_name_and_a_grant_does_not(person, name):
    person.configure(hosts=HOSTS)
    person.desk.grant(name, 60)
    assert decision(person, "touch a", "root@web.invalid", also=["web"]) is Ask
    person.desk.pause(name)
    assert decision(person, "touch a", "root@web.invalid", also=["web"]) is Refuse
    assert decision(person, "ssh web touch a", "local") is Refuse
    assert [decision(person, "touch a", "db"), decision(person, "ls")] == [Ask, Allow]
    assert person.desk.resume(name) and person.desk.paused() == []


async def test_a_pause_holds_for_all_servers_and_outranks_a_yes(person):
    async with person.agent() as agent, person.engine() as keep:
        session = await agent.session()
        person.desk.approve((await keep.server_run("touch a")).request_id)
        assert person.run("pause").returncode == 0
        assert "paused" in await agent.error("session_exec", session_id=session, command="touch a")
        assert "paused" in await agent.error("server_file_write", path="a", content="a")
        with pytest.raises(Refused, match="paused"):
            await keep.server_run("touch a")
        assert (await agent.call("session_exec", session_id=session, command="ls"))["stdout"] == ""
        assert "shellkeep resume" in person.run("resume", "local", typed="").stderr
        assert person.run("resume", typed="").returncode == 0
        assert (await keep.server_run("touch a")).exit_code == 0
    assert [len(person.events(name)) for name in ("paused", "resumed")] == [1, 1]


async def test_a_pause_that_comes_while_the_dialog_is_open_holds(person):
    async def yes(question):
        person.desk.pause()
        return True

    async with person.engine(dialog=yes) as keep:
        with pytest.raises(Refused, match="paused"):
            await keep.server_run("touch a")
    assert os.listdir(person.work) == []


async def test_a_grant_frees_a_call_that_waits(person):
    with person.desk.listening():
        async with person.engine() as keep, asyncio.TaskGroup() as group:
            call = group.create_task(keep.server_run("touch a"))
            await person.request()
            person.desk.grant("local", 60)
            assert ((await call).exit_code, person.desk.waiting()) == (0, [])


async def test_a_read_looks_at_no_order(person, monkeypatch):
    monkeypatch.delattr(Controls, "standing")
    async with person.engine() as keep:
        assert (await keep.server_run("ls")).exit_code == 0


async def test_another_process_ends_a_running_command_and_the_agent_is_told(person):
    sleep = long_sleep()
    async with person.agent() as agent, asyncio.TaskGroup() as group:
        session = await agent.session()
        call = group.create_task(agent.call("session_exec", session_id=session, command=sleep))
        await eventually(lambda: running(sleep))
        started = person.events("started")[-1]
        await eventually_ended(person, started)
        assert ("A person ended" in (await call)["note"], running(sleep)) == (True, [])
        assert not await person.desk.end(started["server"], started["call"])
        assert (await agent.call("session_exec", session_id=session, command="echo on"))["stdout"] == "on\n"
    assert len(person.events("ended")) == 1


async def eventually_ended(person, event):
    for _ in range(10):  # a server under load may miss the time for taking an order
        if await person.desk.end(event["server"], event["call"]):
            return
    raise AssertionError("the server never took the order")


@pytest.mark.parametrize(("text", "secs"), [("90s", 90), (" 30M ", 1800), ("1h30m", 5400), ("1.5 hours", 5400)])
def test_lengths_of_time(text, secs):
    assert parse_duration(text) == secs


@pytest.mark.parametrize(
    ("act", "complaint"),
    [
        (lambda desk: parse_duration("30"), "a unit"),
        (lambda desk: parse_duration("-5m"), "a unit"),
        (lambda desk: desk.grant("web", 0), "at most 30 days"),
        (lambda desk: desk.grant("web", float("nan")), "at most 30 days"),
        (lambda desk: desk.grant("web", 60, "blocked"), "change or destructive"),
        (lambda desk: desk.grant("web", 60, root=True), "needs --command"),
        (lambda desk: desk.grant("web", 60, command=" ", root=True), "is empty"),
        (lambda desk: desk.grant("web", 60, command="echo 'a"), "unclosed"),
        (lambda desk: desk.grant("web", 60, command="make && rm"), "one command"),
        (lambda desk: desk.grant("*", 60), "no host"),
        (lambda desk: desk.pause("wbe"), "Did you mean web"),
        (lambda desk: desk.pause(""), "no host"),
        (lambda desk: desk.pause("a.b/../c"), "no host"),
        (lambda desk: desk.revoke("abc"), "No grant"),
    ],
)
def test_bad_orders_are_refused(person, act, complaint):
    person.configure(hosts=HOSTS)
    with pytest.raises(InvalidRequest, match=complaint):
        act(person.desk)
    assert (person.desk.grants(), person.desk.paused()) == ([], [])
