import asyncio
import hashlib
import os
import shutil
import signal

import pytest

from shellkeep import InvalidRequest, Refused, ShellkeepError
from shellkeep.copying import transfer
from shellkeep.engine.actions.copy import CopyIn
from tests.copying.test_archive import FILE, LINK, archive
from tests.support.agent import audit_events, confirmed, connect, engine, environment, eventually, made_up_secret
from tests.support.fixtures import CONTRACT_PLACES
from tests.undo.checkpoints.helpers import picture, sh, write
from tests.undo.checkpoints.test_faults import small_disk

ODD = {"a b/-rf": "1", "line\nbreak": "2", "é/" + "n" * 200: "3", os.fsdecode(b"\xff"): b"\0\xff", "shut/in": "4"}


@pytest.fixture
def site(work):
    write(work / "site", ODD | {"run": "5", "large": os.urandom(300_000), "empty": ""})
    sh(
        work / "site",
        "chmod 750 run .; chmod 500 shut; mkdir -m 1777 void; ln -s /nowhere out; ln -s run in; ln run too",
    )
    return work / "site"


def path_with(folder, program, script):
    """A PATH on which a program is a script, in which `real` is the true one."""
    write(folder, {f"bin/{program}": f'#!/bin/sh\nreal() {{ {shutil.which(program)} "$@"; }}\n{script}\n'})
    (folder / "bin" / program).chmod(0o755)
    return f"{folder}/bin:{os.environ['PATH']}"


@pytest.fixture
def with_program(open_engine, tmp_path):
    def make(program, script, **config):
        return open_engine(environ={**os.environ, "PATH": path_with(tmp_path, program, script)}, ask="never", **config)

    return make


@pytest.mark.parametrize("place", CONTRACT_PLACES, indirect=True)
async def test_a_folder_and_a_file_go_there_and_back_unchanged(place, there, site, work):
    away = f"{place.folder}/new/site"
    await there.server_copy(str(site), away, host="local", to_host=place.host, to_container=place.container)
    back = {"host": place.host, "container": place.container, "to_host": "local"}
    done = await there.server_copy(away, f"{work}/back", **back)
    assert (picture(work / "back"), "11 files" in done.result) == (picture(site), True)
    assert (work / "back/run").samefile(work / "back/too")
    done = await there.server_copy(f"{away}/large", f"{work}/one", **back)
    assert hashlib.sha256((work / "one").read_bytes()).hexdigest() in done.result
    assert (work / "one").read_bytes() == (site / "large").read_bytes()
    assert (place.sh("ls -A"), sorted(os.listdir(work))) == ("new\n", ["back", "one", "site"])


async def test_credentials_are_left_out_and_those_of_a_replaced_folder_stay(keep, work):
    write(work, {"new/.env": (secret := made_up_secret()), "new/keys/id_rsa": secret, "new/app": "2"})
    write(work, {"live/.env": "its own", "live/tls/site.key": "its own", "live/app": "1", "live/stale": "1"})
    sh(work, "chmod 4755 new/app; mkfifo new/fifo")
    asked = await keep.server_copy("new", "live")
    assert asked.risk == "destructive"
    assert all(name in asked.preview for name in ("keys/id_rsa", "stale", "tls/site.key"))
    done = await keep.server_copy("new", "live", confirm=True)
    found = {name: about[3] for name, about in picture(work / "live").items() if about[3]}
    assert found == {".env": b"its own", "tls/site.key": b"its own", "app": b"2"}
    assert all(name in done.result for name in (".env (", "keys/id_rsa (", "fifo (", "setgid bits: app"))
    assert (work / "live/app").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize(
    ("path", "to_path", "error", "words"),
    [
        (".env", "x", Refused, "blocked"),
        ("to-env", "x", Refused, "blocked"),
        ("file", "folder/authorized_keys", Refused, "blocked"),
        ("folder", "~", Refused, "replace all"),
        ("file", "folder", InvalidRequest, "folder/file"),
        ("file", "other/", InvalidRequest, "other/file"),
        ("folder", "file", InvalidRequest, "is a file"),
        ("folder", "folder/in", InvalidRequest, "lies in it"),
        ("none", "x", InvalidRequest, "does not exist"),
        ("fifo", "x", InvalidRequest, "named pipe"),
    ],
)
async def test_a_copy_that_makes_no_sense_is_explained(open_engine, work, path, to_path, error, words):
    sh(work, "mkdir folder; touch file .env; ln -s .env to-env; mkfifo fifo")
    before = picture(work)
    with pytest.raises(error, match=words):
        await (await open_engine(ask="never")).server_copy(path, to_path)
    assert picture(work) == before


@pytest.mark.parametrize("place", ["ssh"], indirect=True)
async def test_each_end_keeps_its_hosts_rules_and_has_its_record(place, work):
    write(work, {"file": "1"})
    write(place.folder, {"theirs": "2"})
    place.config["hosts"]["remote"] |= {"read_only": True, "file_roots": [place.folder]}
    async with engine(place.config) as keep:
        with pytest.raises(Refused, match="read-only"):
            await keep.server_copy("file", f"{place.folder}/x", host="local", to_host="remote")
        with pytest.raises(Refused, match="file_roots"):
            await keep.server_copy(f"{work}/file", "x", host="remote", to_host="local")
        await confirmed(keep.server_copy, f"{place.folder}/theirs", "got", host="remote", to_host="local")
    events = audit_events(place.config["state_dir"])
    started = [event for event in events if "host" in event][-2:]
    command = f"copy remote:{place.folder}/theirs to local:got"
    assert [(event["host"], event["command"]) for event in started] == [("local", command), ("remote", command)]


@pytest.mark.parametrize("place", ["docker"], indirect=True)
async def test_reading_as_root_previews_though_the_destination_asks_nothing(place, there, work):
    place.sh("echo 1 >file")
    await confirmed(there.server_copy, f"{place.folder}/file", "got", container=place.container, as_root=True)
    assert (work / "got").read_text() == "1\n"


async def test_a_group_gets_one_preview_and_a_batch_stops_at_a_failure(open_engine, sshd, work):
    login = {"ssh": sshd.address, "key_path": str(sshd.key_path), "groups": ["web"]}
    sh(work, "mkdir a b c; echo 1 >file; mkdir b/second")
    keep = await open_engine(hosts={name: login | {"stacks": str(work / name)} for name in "abc"})
    await confirmed(keep.server_copy, "file", "first", host="local", to_host="@web")
    assert [(work / name / "first").read_text() for name in "abc"] == ["1\n"] * 3
    done = await confirmed(keep.server_copy, "file", "second", host="local", to_host="@web", batch=1)
    assert [each.status for each in done.hosts] == ["done", "failed", "untouched"]


async def test_a_source_whose_tar_lies_writes_nothing(with_program, site, work, tmp_path):
    (tmp_path / "sent").write_bytes(archive(("a", LINK, str(work)), ("a/out", FILE, "x")))
    keep = await with_program("tar", f'case $1 in -c*) cat {tmp_path}/sent;; *) real "$@";; esac')
    with pytest.raises(ShellkeepError, match="nothing was copied"):
        await keep.server_copy("site", "copy")
    assert os.listdir(work) == ["site"]


@pytest.mark.parametrize("path", ["site", "site/large"])
async def test_bytes_that_change_on_the_way_are_noticed(with_program, site, work, path):
    keep = await with_program("tee", 'real "$@" | tr "\\376" x')
    with pytest.raises(ShellkeepError, match="another SHA-256"):
        await keep.server_copy(path, "copy")
    assert os.listdir(work) == ["site"]


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize("path", ["new", "new/large"])
async def test_a_full_disk_leaves_the_destination_as_it_was(open_engine, work, path):
    keep = await open_engine(ask="never")
    write(work, {"new/large": bytes(3 << 20)})
    with small_disk(work / "disk"):
        write(work / "disk", {"new/large": "old"})
        with pytest.raises(ShellkeepError, match=r"No space left|Wrote only"):
            await keep.server_copy(path, f"disk/{path}")
        assert {name: about[3] for name, about in picture(work / "disk").items()} == {
            ".": None,
            "new": None,
            "new/large": b"old",
        }


def halting(work):
    """A tee that, at the source, waits for a file after its first bytes."""
    return f"""case $PWD in *shellkeep-copy*) real "$@"; exit;; esac
        real "$@" | {{ dd bs=9 count=1 2>/dev/null; until [ -e {work}/go ]; do sleep 0.05; done; cat; }}"""


async def test_a_long_copy_becomes_a_job_that_can_be_waited_for_or_stopped(with_program, site, work):
    keep = await with_program("tee", halting(work), reply_within=1)
    first, second = await asyncio.gather(*(keep.server_copy("site/large", name) for name in ("one", "two")))
    assert "of about 300 kB" in (await keep.server_job(first.job_id, wait_for="of about", timeout=20)).result
    await keep.server_job(second.job_id, "stop")
    assert not (work / "one").exists()
    (work / "go").touch()
    while (await keep.server_job(first.job_id, "wait")).status == "running":
        pass
    await eventually(lambda: sorted(os.listdir(work)) == ["go", "one", "site"])


LATE = {
    "live": "echo late >live/late.txt; echo A=1 >live/.env",
    "live/sub": "echo 3 >live/sub/app",
    "live/sub/app": "cp -p live/sub/app was; echo 3 >live/sub/app; touch -r was live/sub/app",
}


@pytest.mark.parametrize("to_path", LATE)
async def test_a_write_to_the_destination_during_the_transfer_stops_the_copy(with_program, work, to_path):
    write(work, {"new/sub/app": "2\n", "live/sub/app": "1\n"})
    keep = await with_program("tee", halting(work).replace("bs=9", "bs=1"))
    copying = asyncio.create_task(keep.server_copy(to_path.replace("live", "new"), to_path))
    await eventually(lambda: any(work.glob("**/.shellkeep-copy-*/new")))
    sh(work, LATE[to_path])
    written = {name: about for name, about in picture(work / "live").items() if ".shellkeep" not in name}
    (work / "go").touch()
    with pytest.raises(ShellkeepError, match="changed in the meantime") as stopped:
        await copying
    assert (picture(work / "live"), "recorded as" in str(stopped.value)) == (written, False)


async def test_a_write_just_after_the_save_stops_the_copy(open_engine, work, monkeypatch):
    write(work, {"new/app": "2", "live/app": "1"})
    stage = transfer.Transfer.stage
    monkeypatch.setattr(transfer.Transfer, "stage", lambda *given: write(work, {"live/late": "3"}) or stage(*given))
    with pytest.raises(ShellkeepError, match="changed in the meantime"):
        await (await open_engine(ask="never")).server_copy("new", "live")
    assert sorted(os.listdir(work / "live")) == ["app", "late"]


async def test_a_folder_that_is_written_at_the_very_swap_is_not_deleted(with_program, work):
    write(work, {"new/app": "2", "live/app": "1"})
    keep = await with_program("mv", 'case $2 in */.shellkeep-copy-*/old) echo 3 >"$1/late";; esac; real "$@"')
    done = await keep.server_copy("new", "live")
    (late,) = work.glob(".shellkeep-copy-*/old/late")
    assert (str(late.parent) in done.note, (work / "live/app").read_text()) == (True, "2")


async def test_a_rolling_copy_keeps_the_credentials_that_came_after_its_plan(open_engine, sshd, work, monkeypatch):
    write(work, {"new/app": "2", "a/live/app": "1", "b/live/app": "1"})
    place = transfer.Transfer.place

    def place_after_a_write(self):
        if not (work / "b/live/.env").exists():
            write(work, {"b/live/.env": "A=1"})
        return place(self)

    monkeypatch.setattr(transfer.Transfer, "place", place_after_a_write)
    login = {"ssh": sshd.address, "key_path": str(sshd.key_path)}
    keep = await open_engine(ask="never", hosts={name: login | {"stacks": str(work / name)} for name in "ab"})
    await keep.server_copy("new", "live", host="local", to_host="a,b", batch=1)
    assert [(work / "b/live" / name).read_text() for name in ("app", ".env")] == ["2", "A=1"]


@pytest.mark.parametrize(("late", "words"), [("new/.git/config", "got a repository"), ("live/a", "no longer empty")])
async def test_what_would_have_needed_a_yes_cannot_come_after_the_plan(open_engine, work, monkeypatch, late, words):
    sh(work, "mkdir new live; echo 1 >new/app")
    look = CopyIn.before_save
    monkeypatch.setattr(CopyIn, "before_save", lambda self: write(work, {late: "1"}) or look(self))
    keep = await open_engine(trust_undo=True, hosts={"local": {"stacks": str(work)}})
    with pytest.raises(ShellkeepError, match=words):
        await keep.server_copy("new", "live")
    assert not (work / "live/app").exists()


async def test_the_folders_of_a_credential_that_stays_keep_their_modes_and_owners(open_engine, work):
    write(work, {"new/app": "2", "live/private/.env": "A=1", "live/private/in it/.env": "A=1"})
    sh(work, "chmod 700 live/private; chmod 2550 'live/private/in it'; chown -R 12:34 live/private 2>/dev/null || :")

    def facts():
        found = (path.stat() for path in (work / "live/private", work / "live/private/in it"))
        return [(each.st_mode, each.st_uid, each.st_gid) for each in found]

    before = facts()
    await (await open_engine(ask="never")).server_copy("new", "live")
    assert facts() == before


async def test_a_copy_that_stands_still_ends(with_program, site, work, monkeypatch):
    monkeypatch.setattr(transfer, "STALL_SECS", 1)
    keep = await with_program("tee", halting(work))
    with pytest.raises(ShellkeepError, match="No byte moved"):
        await keep.server_copy("site", "copy")
    assert os.listdir(work) == ["site"]


async def test_a_killed_server_leaves_nothing_at_the_destination(tmp_path, site, work):
    env = environment(tmp_path, {"ask": "never"}, PATH=path_with(tmp_path, "tee", halting(work)))
    async with connect(env) as agent:
        pid = await agent.server_pid()
        copying = asyncio.create_task(agent.call("server_copy", path=f"{site}/large", to_path=f"{work}/copy"))
        await eventually(lambda: any(work.glob(".shellkeep-copy-*/new")))
        os.kill(pid, signal.SIGKILL)
        (work / "go").touch()
        await asyncio.gather(copying, return_exceptions=True)
        await eventually(lambda: sorted(os.listdir(work)) == ["go", "site"])


@pytest.mark.parametrize("place", ["local", "docker"], indirect=True)
async def test_a_copy_is_a_change_that_can_be_undone(place, there, work):
    write(work, {"new/app": "2", "new/sub/added": "2"})
    place.sh("mkdir live; echo 1 >live/app; echo 1 >live/stale; echo A=1 >live/.env")
    look = "find . | sort; cat live/app live/stale live/.env"
    before = place.sh(look)
    for path, to_path in (("new", "live"), ("new/app", "live/app"), ("new", "made/deep/copy")):
        done = await there.server_copy(path, f"{place.folder}/{to_path}", to_container=place.container)
        assert (await there.change_undo(done.change_id)).conflicts == []
        assert place.sh(look) == before


async def test_a_loop_of_links_is_named_and_not_its_folder(keep, work):
    (work / "a").touch()
    (work / "loop").symlink_to("loop")
    for path, to_path in (("a", "loop"), ("loop", "a")):
        with pytest.raises(InvalidRequest, match="work/loop leads through a loop"):
            await keep.server_copy(path, to_path)
