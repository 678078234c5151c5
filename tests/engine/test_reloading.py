"""An edit of the settings file holds from the next call on, and sessions live through it."""

import asyncio
import os
import re
from functools import partial
from pathlib import Path

import pytest

from shellkeep import InvalidRequest, Refused, Shellkeep
from shellkeep.requests.desk import Desk
from tests.support.agent import audit_events, connect, environment, eventually, made_up_secret

ASKS = "needs_confirmation"


@pytest.fixture
def write(tmp_path, work, client_home):
    """Call it with the settings that the file is to hold."""
    return lambda **config: environment(tmp_path, config)


@pytest.fixture
def table(sshd):
    return {"ssh": sshd.address, "key_path": str(sshd.key_path)}


async def shell(keep, *arguments, **named):
    return partial(keep.session_exec, (await keep.session_create(*arguments, **named)).session_id)


async def test_a_served_session_lives_through_a_tightening_a_broken_file_and_its_repair(write, work, tmp_path):
    env = write()
    async with connect(env, cwd=work) as agent:
        session = await agent.session()
        run, refused = (partial(way, "session_exec", session_id=session) for way in (agent.call, agent.error))
        await run(command="K=kept; touch one")
        write(deny=["touch"])
        assert "deny rule" in await refused(command="touch two")
        for broken in ("deny = [", "denny = []", 'rules = ["missing.rules"]', ""):
            Path(env["SHELLKEEP_CONFIG"]).write_text(broken)
            assert "old settings hold" in (await run(command="echo $K"))["note"]
            assert re.search("deny rule.*old settings hold", await refused(command="touch two"))
        write()
        done = await run(command="touch three; echo $K")
    assert (done["stdout"], done.get("note"), sorted(os.listdir(work))) == ("kept\n", None, ["one", "three"])
    reloads = [event["keys"] for event in audit_events(tmp_path / "state") if event["event"] == "settings_reloaded"]
    assert reloads == ["deny", "deny"]


@pytest.mark.parametrize("place", ["local", "ssh", "docker-ssh"], indirect=True)
async def test_a_hosts_new_rules_hold_in_its_open_session_beside_the_sessions_own(write, place):
    def rules(**own):
        hosts = {place.host: place.config.get("hosts", {}).get(place.host, {}) | own}
        return write(**place.config | {"hosts": hosts})

    async with Shellkeep(environ=rules(ask="never")) as keep:
        run = await shell(keep, **place.session_arguments, deny=["ln"])
        await run(f"cd {place.folder}; touch a")
        rules(ask="changes")
        assert (await run("touch b")).status == ASKS
        rules(ask="changes", read_only=True)
        with pytest.raises(Refused, match="read-only"):
            await run("touch b", confirm=True)
        rules(ask="never")
        with pytest.raises(Refused, match="deny list"):
            await run("ln -s a b")
        assert (await run("touch c; ls")).stdout == "a\nc\n"


async def test_a_new_table_reaches_a_session_that_was_opened_by_address(write, sshd, table, work):
    async with Shellkeep(environ=write(key_dir=str(sshd.folder))) as keep:
        run = await shell(keep, "ssh", sshd.address, key_path=str(sshd.key_path))
        assert (await run(f"touch {work}/a")).status == "done"
        write(key_dir=str(sshd.folder), hosts={"web": table})
        assert (await run(f"touch {work}/b")).status == ASKS
        assert (await keep.server_run("true", "web")).exit_code == 0


async def test_a_moved_name_leads_to_the_new_machine_and_its_session_stays_with_its_limits(
    write, table, sshd, new_sshd
):
    other = new_sshd()
    async with Shellkeep(environ=write(hosts={"web": table | {"read_only": True}})) as keep:
        run = await shell(keep, "ssh", "web")
        write(hosts={"web": {"ssh": other.address, "key_path": str(other.key_path), "read_only": True}})
        assert (await keep.server_run("echo $HOME", "web")).result == f"{other.home}\n"
        write(ask="never")
        with pytest.raises(InvalidRequest, match="no host web"):
            await keep.server_run("true", "web")
        assert (await run("echo $HOME")).stdout == f"{sshd.home}\n"
        with pytest.raises(Refused, match="read-only"):
            await run("touch a")


async def test_new_rules_alone_cost_no_new_login(write, new_sshd):
    server = new_sshd()
    table = {"ssh": server.address, "key_path": str(server.key_path)}
    async with Shellkeep(environ=write(hosts={"web": table})) as keep:
        await keep.server_run("true")
        write(deny=["rm"], hosts={"web": table | {"read_only": True, "groups": ["all"]}})
        assert (await keep.server_run("true", "@all")).exit_code == 0
    assert server.log.read_text().count("Accepted publickey") == 1


async def test_a_rule_that_comes_while_a_call_waits_stops_it(write, work):
    async def dialog(question):
        write(read_only=True)
        return True

    async with Shellkeep(environ=write(ask="changes"), dialog=dialog) as keep:
        with pytest.raises(Refused, match="read-only"):
            await keep.server_run(f"touch {work}/asked")
        write()
        run = await shell(keep, "local")
        busy = asyncio.ensure_future(run("touch began; until [ -e go ]; do sleep 0.05; done"))
        await eventually((work / "began").exists)
        queued = asyncio.ensure_future(run("touch queued"))
        await asyncio.sleep(0.1)
        write(deny=["touch"])
        (work / "go").touch()
        await busy
        with pytest.raises(Refused, match="deny rule"):
            await queued
    assert sorted(os.listdir(work)) == ["began", "go"]


async def test_a_tightened_sandbox_bars_the_sessions_that_it_would_not_hold(write, work, bubblewrap):
    async with Shellkeep(environ=write(sandbox_network=True)) as keep:
        outside, inside = await shell(keep, "local"), await shell(keep, "local", workspace=str(work), sandbox=True)
        for config, barred, free in [
            ({"sandbox": True, "sandbox_network": True}, outside, inside),
            ({}, inside, outside),
        ]:
            write(**config)
            assert (await free("echo on")).stdout == "on\n"
            with pytest.raises(Refused, match="tightened the sandbox"):
                await barred("echo on")
        assert (await keep.session_destroy(inside.args[0])).destroyed


async def test_the_workspaces_own_session_is_opened_anew_in_a_forced_sandbox(write, work, bubblewrap):
    async with Shellkeep(environ=write(workspace=str(work))) as keep:
        await keep.session_exec(command="true")
        write(workspace=str(work), sandbox=True)
        done = await keep.session_exec(command="touch here; test -w /etc")
        assert (done.exit_code, (work / "here").exists()) == (1, True)
        assert "tightened the sandbox. This is a new one" in done.note
        assert [each.sandbox for each in (await keep.session_list()).sessions] == [True]


async def test_a_sandboxed_session_ends_with_its_workspace_folder(write, work, bubblewrap):
    moved = work.with_name("moved")
    async with Shellkeep(environ=write(workspace=str(work), sandbox=True)) as keep:
        named = await shell(keep, "local", workspace=str(work))
        await keep.session_exec(command="echo old >file")
        work.rename(moved)
        work.mkdir()
        with pytest.raises(Refused, match="workspace folder was deleted, moved or replaced"):
            await named("echo lost >file")
        done = await keep.session_exec(command="echo new >file")
        assert "moved or replaced. This is a new one" in done.note
        assert [(folder / "file").read_text() for folder in (moved, work)] == ["old\n", "new\n"]
        assert (await keep.session_destroy(named.args[0])).destroyed


async def test_new_secrets_are_hidden_at_once(write, work, table):
    secret, content = made_up_secret(), "plain words\n"
    (work / "vault.dat").write_text(content)
    async with Shellkeep(environ=write() | {"WORD": secret}) as keep:
        run = await shell(keep, "local")
        assert (await run("echo $WORD; cat vault.dat")).stdout == f"{secret}\n{content}"
        write(credential_patterns=["vault.dat"], hosts={"web": table | {"sudo_password_env": "WORD"}})
        assert (await run("echo $WORD")).stdout.startswith("[REDACTED")
        assert (await keep.server_run("echo ${WORD-unset}", "local")).result == "unset\n"
        with pytest.raises(Refused, match="Blocked"):
            await run("cat vault.dat")


@pytest.mark.parametrize("when", ["before", "after"])
async def test_an_open_workspace_lets_go_of_a_file_that_has_become_a_credential(write, work, when):
    vault = work / "vault.dat"
    vault.write_text("first words\n")
    async with Shellkeep(environ=write(ask="never")) as keep:
        session = (await keep.session_create("local", workspace=str(work))).session_id
        first = (await keep.session_checkpoint(session)).checkpoint_id
        if when == "before":
            vault.write_text("second words\n")
        await asyncio.sleep(0.05)  # so that the checkpoint trusts the file's times
        await keep.session_checkpoint(session)
        write(ask="never", credential_patterns=["vault.dat"])
        if when == "after":
            vault.write_text("second words\n")
        assert "words" not in repr(await keep.session_diff(session, first))
        await keep.session_restore(session, first)
    assert vault.read_text() == "second words\n"


@pytest.mark.parametrize("stricter", [{"credential_patterns": ["vault.dat"]}, {"checkpoint_file_mb": 1}])
async def test_an_open_workspace_takes_in_a_file_that_is_no_longer_left_out(write, work, stricter):
    content = "first words\n" * 100_000
    (work / "vault.dat").write_text(content)
    async with Shellkeep(environ=write(ask="never", **stricter)) as keep:
        session = (await keep.session_create("local", workspace=str(work))).session_id
        await keep.session_checkpoint(session)
        write(ask="never")
        await keep.session_checkpoint(session)
        (work / "vault.dat").unlink()
        await keep.session_restore(session)
    assert (work / "vault.dat").read_text() == content


async def test_an_open_workspace_keeps_as_many_checkpoints_as_are_now_wanted(write, work):
    async with Shellkeep(environ=write(auto_checkpoints_kept=1)) as keep:
        session = (await keep.session_create("local", workspace=str(work))).session_id
        await keep.session_exec(session, "touch one")
        write(auto_checkpoints_kept=3)
        for name in ("two", "three", "four"):
            await keep.session_exec(session, f"touch {name}")
        assert len((await keep.session_checkpoints(session)).checkpoints) == 3


async def test_what_needs_a_restart_is_named_and_the_rest_holds(write, tmp_path):
    async with Shellkeep(environ=write(), overrides={"reply_within": 7}) as keep:
        write(state_dir=str(tmp_path / "elsewhere"), max_sessions=1, reply_within=9)
        assert "state_dir holds only after a restart" in (await keep.session_create("local")).note
        with pytest.raises(Refused, match="max_sessions"):
            await keep.session_create("local")
        assert (keep.settings.state_dir, keep.settings.reply_within) == (tmp_path / "state", 7)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root with no password")
async def test_a_root_session_does_not_outgrow_its_yes(write):
    async with Shellkeep(environ=write(read_only=True)) as keep:
        await keep.session_create("local", as_root=True)
        run = await shell(keep, "local", as_root=True, confirm=True)
        assert (await run("id -u")).stdout == "0\n"
        write()
        assert (await run("touch a")).status == ASKS


TIGHTENED = [
    ("server_file_write", {"path": "a", "content": "new"}, {"file_roots": ["/nowhere"]}),
    ("server_file_write", {"path": "a", "content": "new"}, {"credential_patterns": ["a"]}),
    ("server_run", {"command": "cp a b"}, {"credential_patterns": ["a"]}),
    ("server_run", {"command": "cp a b"}, {"sandbox": True}),
    ("server_run", {"command": "ssh web touch b; cp a b"}, {"read_only": True}),
    ("server_copy", {"path": "a", "to_path": "b", "to_host": "local"}, {"file_roots": ["/nowhere"]}),
]


@pytest.mark.parametrize(("tool", "arguments", "tighter"), TIGHTENED)
async def test_a_limit_that_comes_while_a_call_waits_stops_it(write, work, table, tool, arguments, tighter):
    def settings(general, own):
        return write(ask="changes", hosts={"web": table | {"stacks": str(work)} | own}, **general)

    async def dialog(question):
        settings(*((tighter, {}) if "credential_patterns" in tighter else ({}, tighter)))
        return True

    (work / "a").write_text("old")
    host = "local" if "read_only" in tighter else "web"
    async with Shellkeep(environ=settings({}, {}), dialog=dialog) as keep:
        with pytest.raises(Refused, match=r"changed while it waited|web is read-only"):
            await getattr(keep, tool)(host=host, **arguments)
    assert (os.listdir(work), (work / "a").read_text()) == (["a"], "old")


async def test_a_setting_that_does_not_bear_on_a_waiting_call_lets_it_run(write, work, table):
    async def dialog(question):
        write(ask="changes", deny=["rm"], hosts={"web": table | {"file_roots": []}})
        return True

    async with Shellkeep(environ=write(ask="changes"), dialog=dialog) as keep:
        await keep.server_file_write("a", content="new", host="local")
    assert (work / "a").read_text() == "new"


@pytest.mark.parametrize("moved", ["stacks", "ssh"])
async def test_a_yes_for_a_group_does_not_follow_a_host_that_has_moved(write, work, table, new_sshd, tmp_path, moved):
    def settings(**second):
        first = table | {"stacks": str(work), "groups": ["web"]}
        return write(hosts={"one": first, "two": first | second})

    async with Shellkeep(environ=settings()) as keep:
        assert (await keep.server_run("touch a", "@web")).status == ASKS
        if moved == "ssh":
            other = new_sshd()
            settings(ssh=other.address, key_path=str(other.key_path))
        else:
            settings(stacks=str(tmp_path))
        assert (await keep.server_run("touch a", "@web", confirm=True)).status == ASKS
        assert (await keep.server_run("touch a", "@web", confirm=True)).exit_code == 0


async def test_a_removed_hosts_session_stays_under_its_groups_pause_and_not_under_its_grant(write, work, table):
    async with Shellkeep(environ=write(hosts={"one": table | {"groups": ["Web"]}})) as keep:
        run = await shell(keep, "ssh", "one")
        with Desk(keep.settings, "page") as desk:
            desk.grant("@web", 600)
            desk.pause("@web")
            write()
            with pytest.raises(Refused, match="paused"):
                await run(f"touch {work}/a")
            desk.resume()
        assert (await run(f"touch {work}/a")).status == ASKS


async def test_a_yes_for_a_copy_does_not_follow_a_source_that_has_moved(write, work, table, new_sshd):
    (work / "a").touch()
    other, copy = new_sshd(), {"path": f"{work}/a", "to_path": f"{work}/b", "host": "web", "to_host": "local"}
    async with Shellkeep(environ=write(hosts={"web": table})) as keep:
        assert (await keep.server_copy(**copy)).status == ASKS
        write(hosts={"web": {"ssh": other.address, "key_path": str(other.key_path)}})
        assert (await keep.server_copy(**copy, confirm=True)).status == ASKS
        assert (await keep.server_copy(**copy, confirm=True)).status == "done"


@pytest.mark.parametrize("edit", ["removed", "moved", "regrouped"])
async def test_a_rolling_change_does_not_reach_a_host_that_has_left_the_settings(write, work, new_sshd, edit):
    one, two, other = new_sshd(), new_sshd(), new_sshd()

    def settings(**servers):
        tables = {name: {"ssh": each.address, "key_path": str(each.key_path)} for name, each in servers.items()}
        return write(ask="never", hosts={name: each | {"groups": groups} for name, each in tables.items()})

    groups, command = ["web"], f"touch ~/reached; until [ -e {work}/go ]; do sleep 0.05; done"
    async with Shellkeep(environ=settings(one=one, two=two), overrides={"reply_within": 600}) as keep:
        rolling = asyncio.ensure_future(keep.server_run(command, "@web", batch=1))
        await eventually((one.home / "reached").exists)
        groups = ["web", "new"]
        settings(one=one, **{"removed": {}, "moved": {"two": other}, "regrouped": {"two": two}}[edit])
        (work / "go").touch()
        done = await rolling
    goes_on = edit == "regrouped"
    assert [(each.home / "reached").exists() for each in (two, other)] == [goes_on, False]
    assert ("no longer lead" in done.result) != goes_on


async def test_a_change_on_a_hosts_old_machine_waits_there_and_is_not_called_deleted(write, table, new_sshd, work):
    other = new_sshd()
    async with Shellkeep(environ=write(ask="never", hosts={"web": table})) as keep:
        change = (await keep.server_run(f"touch {work}/a")).change_id
        write(ask="never", hosts={"web": {"ssh": other.address, "key_path": str(other.key_path)}})
        with pytest.raises(InvalidRequest, match=r"leads to another machine.*still on the old one"):
            await keep.change_undo(change)
        write(ask="never", hosts={"web": table})
        assert (await keep.change_undo(change)).restored == [f"{work}/a"]
