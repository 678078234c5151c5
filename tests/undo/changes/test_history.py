"""One history of all tools, which outlasts its server, tells no secret and stays within its limits."""

import asyncio
import json
import os
import time

import pytest

from shellkeep import InvalidRequest
from tests.support.agent import confirmed, engine, eventually, made_up_secret
from tests.support.person import Person

HERE = pytest.mark.parametrize("place", ["local"], indirect=True)


@HERE
async def test_a_later_server_lists_and_undoes_what_any_tool_did(open_bench, place):
    first = await open_bench()
    place.sh("mkdir d; echo one >d/f")
    edited = await first.keep.server_file_edit(*first.at("d/f"), "one", "two")
    ran = await first.keep.execute_command("touch g", working_directory=place.folder)
    copied = await first.keep.server_copy(*first.at("d", "e"))
    later = await open_bench()

    async def listed(**narrowing):
        return [change.id for change in (await later.keep.change_list(**narrowing)).changes]

    assert (
        await listed() == await listed(host="local", since="1h") == [copied.change_id, ran.change_id, edited.change_id]
    )
    assert await listed(path=f"{place.folder}/d") == await listed(path="d/f") == [edited.change_id]
    assert await listed(limit=1) == [copied.change_id]
    assert await listed(host="other") == await listed(since="2999-01-01") == await listed(path="/nowhere") == []
    shown = await later.keep.change_list(edited.change_id)
    assert (shown.changes[0].host, shown.changes[0].command) == ("local", f"edit {place.folder}/d/f")
    assert "-one\n+two" in shown.diff
    for change in (edited, copied, ran):
        await later.undo(change.change_id)
    assert place.sh("find . -type f -exec cat {} +; ls") == "one\nd\n"
    for bad in ({"change_id": "chg-000000000000"}, {"change_id": "../x"}, {"since": "soon"}):
        with pytest.raises(InvalidRequest):
            await later.keep.change_list(**bad)


@HERE
async def test_a_backup_is_its_changes_copy(bench):
    bench.sh("echo one >f; chmod 640 f")
    written = await bench.keep.server_file_write(*bench.at("f"), "two\n", mode="600")
    same = await bench.keep.server_file_write(*bench.at("f"), "two\n")
    assert (written.backup_id[3:], same.change_id) == (written.change_id[3:], None)
    await bench.keep.server_file_write(*bench.at("f"), from_backup=written.backup_id)
    assert bench.sh("cat f; stat -c %a f") == "one\n640\n"
    await bench.keep.server_file_write(*bench.at("f"), from_backup=same.backup_id)
    assert bench.sh("cat f") == "two\n"
    with pytest.raises(InvalidRequest, match="only be restored there"):
        await bench.keep.server_file_write(*bench.at("g"), from_backup=written.backup_id)


@HERE
async def test_edits_that_race_for_one_file_are_each_their_own_change(bench):
    bench.sh("printf 'line%s\\n' a b c d >f")
    edits = await asyncio.gather(*(bench.keep.server_file_edit(*bench.at("f"), f"line{n}", n.upper()) for n in "abcd"))
    await bench.undo(edits[1].change_id)
    assert bench.sh("cat f") == "A\nlineb\nC\nD\n"


@HERE
async def test_no_secret_is_in_a_diff_or_the_history(bench):
    secret, other = made_up_secret(), made_up_secret()
    bench.sh(f"mkdir app; echo 'SOMETHING={other}' >app/.env; printf 'password = {secret}\\nport = 1\\n' >app/conf")
    changes = [await bench.change("sed -i s/port/gate/ app/conf"), await bench.change(f"PASSWORD={secret} rm -r app")]
    shown = "".join([(await bench.keep.change_list(change)).text() for change in changes])
    shown += bench.sh(f"cat {bench.place.config['state_dir']}/changes/*.jsonl")
    assert ("+gate = 1" in shown, "-SOMETHING" in shown, secret in shown, other in shown) == (
        True,
        True,
        False,
        False,
    )
    await bench.undo(changes[1])
    assert other in bench.sh("cat app/.env")


@HERE
async def test_a_key_that_was_set_is_undone_and_its_value_never_shown(bench):
    bench.sh("echo PORT=1 >.env")
    done = await bench.keep.server_env(*bench.at(".env"), "set", "TOKEN", generate=True)
    assert (await bench.diff(done.change_id)).splitlines()[2:] == ["+TOKEN"]
    await bench.undo(done.change_id)
    assert bench.sh("cat .env") == "PORT=1\n"
    bench.sh("echo LICENSE=plainword >app.vars")
    change = (await bench.keep.server_env(*bench.at("app.vars"), "unset", "LICENSE")).change_id
    for expected in ("+LICENSE", "-LICENSE"):
        change = (await bench.undo(change)).change_id
        assert (await bench.diff(change)).splitlines()[2:] == [expected]


@HERE
async def test_a_terminals_change_ends_with_its_reply(open_bench):
    bench = await open_bench(workspace=True)
    started = await bench.keep.session_terminal(bench.session, "sh -c 'echo a >a; echo made; exec sh'", wait_for="made")
    typed = await bench.keep.session_terminal(
        bench.session, input="rm a; echo go$?ne", keys=["Enter"], wait_for="go0ne"
    )
    assert started.changed == typed.changed == bench.at("a")
    await bench.undo(typed.change_id)
    assert bench.sh("cat a") == "a\n"


@HERE
async def test_what_other_calls_change_during_a_long_command_is_not_its_own(open_bench, tmp_path):
    bench = await open_bench(workspace=True)
    bench.sh(f"mkfifo {tmp_path}/go; echo 'echo built >built; cat {tmp_path}/go' >build")
    building = asyncio.create_task(bench.run("sh build"))
    await eventually(lambda: os.path.exists(*bench.at("built")))
    await bench.keep.server_file_write(*bench.at("new/edited"), "text", make_dirs=True)
    bench.sh(f"echo >{tmp_path}/go")
    assert (await bench.undo((await building).change_id)).restored == bench.at("built")
    assert bench.sh("cat new/edited") == "text"


@HERE
async def test_a_command_that_times_out_is_recorded(bench):
    await bench.change("echo a >a")
    done = await bench.run("rm a; sleep 60", timeout_secs=3)
    assert (done.timed_out, done.changed) == (True, bench.at("a"))


@HERE
async def test_old_changes_go_when_the_copies_pass_their_limit(open_bench, place):
    bench = await open_bench(undo_store_mb=1)
    changes = []
    for _ in range(5):
        place.sh("head -c 400000 /dev/urandom >f")
        changes.append(await bench.change("rm f"))
    store = f"{place.config['state_dir']}/changes/v1"
    await eventually(lambda: int(place.sh(f"du -sk {store}").split()[0]) < 1024)
    await eventually(lambda: len(os.listdir(f"{store}/..")) == 3)
    assert [change.id for change in (await bench.keep.change_list()).changes] == changes[:2:-1]
    with pytest.raises(InvalidRequest, match="expire"):
        await bench.undo(changes[0])
    place.sh("mkdir d; for n in 1 2 3; do head -c 400000 /dev/urandom >d/$n; done")
    assert "undo_store_mb" in (await bench.run("rm -r d")).note


@HERE
async def test_old_changes_go_with_age(open_bench, place, monkeypatch):
    old = await (await open_bench()).change("echo a >a")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 15 * 86400)
    bench = await open_bench()
    assert (await bench.keep.change_list()).changes == []
    await bench.change("echo b >b")
    await eventually(lambda: not os.path.exists(f"{place.config['state_dir']}/changes/v1/{old}"))


@HERE
async def test_copies_are_flushed_before_a_destructive_command(open_bench, place, tmp_path, monkeypatch):
    (tmp_path / "sync").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" "$(cat {place.folder}/f)" >{tmp_path}/flushed\n')
    (tmp_path / "sync").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    place.sh("echo old >f")
    change = await (await open_bench()).change("truncate -s 0 f")
    *flushed, content = (tmp_path / "flushed").read_text().split()
    assert content == "old"
    assert any(name.endswith(f"{change}/old{place.folder}/f") for name in flushed)


async def test_roots_changes_are_roots_alone(docker_engine, tmp_path, client_home):
    with docker_engine.run_debian("--user", "1000") as box:
        box.sh("mkdir /srv/a; cd /srv/a; echo private >closed; chmod 600 closed; echo public >open", user="root")
        box.sh("mkdir -m 777 /srv/b; echo theirs >/srv/b/f; chmod 666 /srv/b/f", user="root")
        config = {"state_dir": str(tmp_path), "docker": docker_engine.program, "ask": "changes"}
        async with engine(config) as keep:
            for command in ("rm /srv/b/f", "rm /srv/a/open", "sed -i s/a/b/ /srv/a/closed"):
                assert (await keep.docker_exec(box.name, command)).undo == "none", command
            session = (await confirmed(keep.session_create, "docker", container=box.name, as_root=True)).session_id
            done = await confirmed(keep.session_exec, session, "rm -r /srv/a")
            diff = (await keep.change_list(done.change_id)).diff
            assert ("-public" in diff, "private" in diff) == (True, False)
            assert box.sh("grep -rlsx -e private -e public /root /home /tmp /var/tmp || :", user="nopass") == ""
            assert "as_root" in (await keep.change_undo(done.change_id)).preview
            await keep.change_undo(done.change_id, confirm=True)
        assert box.sh("stat -c '%U %a' /srv/a/closed; cat /srv/a/closed", user="root") == "root 600\nprivate\n"


async def test_a_person_lists_and_undoes_from_the_command_line(tmp_path):
    with Person(tmp_path) as person:
        person.configure(ask="never", trust_undo=True)
        (person.work / "f").write_text("old\n")
        async with person.agent() as agent:
            change = (await agent.call("server_run", command="echo new >f"))["change_id"]
        (listed,) = json.loads(person.run("changes", "--json").stdout)
        assert (listed["id"], listed["paths"]) == (change, [f"{person.work}/f"])
        assert "-old\n+new" in person.run("changes", change).stdout
        person.run("pause")
        assert "terminal" in person.run("undo", change).stderr
        assert person.run("undo", change, typed="n\n").returncode
        assert (person.work / "f").read_text() == "new\n"
        undone = person.run("undo", change, typed="y\n")
        assert (undone.returncode, "-new\n    +old" in undone.stdout) == (0, True), undone
        assert (person.work / "f").read_text() == "old\n"
        assert person.events("change")[0]["change_id"] == change
