import asyncio
import base64
import fcntl
import os
import subprocess
import sys
from types import SimpleNamespace

import anyio
import pytest

from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.files import CheckFailed, FileChanged, writing
from shellkeep.files.editing import Replacement
from shellkeep.files.locating import MAX_FILE_BYTES
from shellkeep.shell.machine import Machine
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.handshake import Wrapped
from shellkeep.targets.local import LocalTarget
from shellkeep.undo import Locked, backups
from tests.support.fixtures import need, ssh_target
from tests.support.proxy import Proxy


async def write(files, path, *, backup=True, validate=None, **plan):
    return await files.apply(await files.plan_write(path, **plan), backup=backup, validate=validate)


async def eventually(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


def staged(folder):
    return [name for name in os.listdir(folder) if name.startswith(".shellkeep.")]


async def rejecting():
    return 3, "bad line 2"


@pytest.fixture
async def in_container(docker_engine, files_on):
    made = []

    def start(*options, user=None):
        box = docker_engine.run_busybox(*options)
        target = DockerTarget(LocalTarget(), box.name, program=docker_engine.program, user=user)
        made.append((box, machine := Machine(target, data_folder="/tmp/data")))
        return box, files_on(machine, "/")

    yield start
    for box, machine in made:
        await machine.close()
        box.__exit__()


class Trickling(LocalTarget):
    """Hands over stderr in the smallest pieces that a link could."""

    async def spawn(self, argv, **options):
        process = await super().spawn(argv, **options)

        async def pieces():
            while chunk := await process.stderr.read():
                for byte in chunk:
                    yield bytes([byte])

        stream = pieces()
        return Wrapped(process, stderr=SimpleNamespace(read=lambda: anext(stream, b"")))


async def test_a_failed_write_names_its_cause_after_a_warning_and_in_pieces(files_on, tmp_path, folder):
    tools = tmp_path / "bin"
    tools.mkdir()
    (tools / "sh").symlink_to(need("bash", "bash"))
    (tools / "mktemp").write_text("#!/bin/sh\necho 'mktemp: Read-only file system' >&2; exit 1\n")
    (tools / "mktemp").chmod(0o755)
    environment = {"PATH": f"{tools}:{os.environ['PATH']}", "LC_ALL": "xx_XX.UTF-8"}
    machine = Machine(Trickling(environment), data_folder=str(tmp_path / "data"))
    with pytest.raises(ShellkeepError, match=r"Could not write .*/a: Read-only file system\."):
        await write(files_on(machine, folder), "a", content="text")
    await machine.close()


async def test_mode_owner_and_links_survive(files, place):
    place.sh(
        "echo 'port = 80' > real; chown 1000:1000 real 2>/dev/null || :; chmod 2751 real; ln real hard; ln -s real a"
    )
    identity = place.sh("ls -lni real").split()[:5]
    change = await files.plan_edits("a", [Replacement("port = 80", "p = 8")])
    assert (change.path, change.creates) == (f"{place.folder}/real", False)
    assert change.diff.endswith("@@ -1 +1 @@\n-port = 80\n+p = 8")
    assert place.sh("cat real") == "port = 80\n"
    applied = await files.apply(change)
    assert place.sh("cat hard; readlink a; ls -A") == "p = 8\nreal\na\nhard\nreal\n"
    assert place.sh("ls -lni real").split()[:5] == identity
    await write(files, "a", content="", mode="400")
    assert place.sh("ls -l real").startswith("-r--------") and place.sh("cat real; chmod u+w real") == ""
    await write(files, "a", from_backup=applied.backup_id)
    assert place.sh("cat hard") == "port = 80\n" and place.sh("ls -lni real").split()[:5] == identity


async def test_a_new_file_gets_its_bytes_mode_and_folders(files, place):
    data = bytes(range(256)) * 2000
    plan = {"content": base64.encodebytes(data).decode(), "encoding": "base64", "mode": "0750"}
    with pytest.raises(InvalidRequest, match="make_dirs"):
        await files.plan_write("a/b/c", **plan)
    change = await files.plan_write("a/b/c", make_dirs=True, **plan)
    assert change.creates and "binary content of 512,000 bytes" in change.diff and place.sh("ls") == ""
    assert (await files.apply(change)).backup_id is None
    assert bytes.fromhex(place.sh("od -An -v -tx1 a/b/c")) == data
    assert place.sh("ls -A a/b") == "c\n" and place.sh("ls -l a/b/c").startswith("-rwxr-x---")


@pytest.mark.parametrize(
    ("path", "meddling"),
    [("d/a", "echo 2 > d/a"), ("d/a", "chmod 600 d/a"), ("d/a", "rm d/a"), ("d/a", "mv d/a b; ln -s ../b d/a"),
     ("d/a", "mv d e; ln -s e d"), ("d/new", "echo 2 > d/new"), ("d/new", "ln -s ../b d/new")],
)  # fmt: skip
@pytest.mark.parametrize("place", ["local", "docker"], indirect=True)
async def test_nothing_is_written_if_the_file_changed_after_planning(files, place, path, meddling):
    place.sh("mkdir d; echo 1 > d/a")
    change = await files.plan_write(path, content="planned")
    place.sh(meddling)
    with pytest.raises(FileChanged):
        await files.apply(change)
    assert place.sh("grep -r planned . || :") == ""
    assert (await files.plan_write(path, content="planned")).before != change.before


@pytest.mark.parametrize("place", ["local", "docker"], indirect=True)
async def test_of_concurrent_edits_one_wins_and_the_others_are_told(files, place):
    place.sh("echo a b c d e f > file")
    changes = [await files.plan_edits("file", [Replacement(letter, letter.upper())]) for letter in "abcdef"]
    results = await asyncio.gather(*map(files.apply, changes), return_exceptions=True)
    (winner,) = (
        letter for letter, result in zip("abcdef", results, strict=True) if not isinstance(result, FileChanged)
    )
    assert place.sh("cat file") == "a b c d e f\n".replace(winner, winner.upper())


async def test_a_failed_check_brings_the_old_state_back(files, place):
    place.sh("echo old > a; chmod 640 a")

    async def passing():
        return 0 if place.sh("cat a") == "good" else 1, ""

    with pytest.raises(CheckFailed, match=r"(?s)exit code 3.*restored.*bad line 2"):
        await write(files, "a", content="something longer", mode="444", backup=False, validate=rejecting)
    with pytest.raises(CheckFailed, match="removed"):
        await write(files, "x/y/z", content="new", make_dirs=True, validate=rejecting)
    assert place.sh("cat a; ls -A") == "old\na\n" and place.sh("ls -l a").startswith("-rw-r-----")
    await write(files, "a", content="good", validate=passing)
    assert place.sh("cat a") == "good"


async def test_a_check_that_raises_or_is_cancelled_brings_the_old_file_back(files, place):
    place.sh("echo old > a")

    async def raising():
        raise ShellkeepError("no shell")

    async def cancelled():
        scope.cancel()
        await asyncio.sleep(100)

    with pytest.raises(CheckFailed, match="no shell"):
        await write(files, "a", content="new", validate=raising)
    with anyio.CancelScope() as scope:
        await write(files, "a", content="new", validate=cancelled)
    assert scope.cancelled_caught and place.sh("cat a") == "old\n"


async def test_what_was_written_during_a_failed_check_is_kept_as_a_backup(local, folder, password):
    (folder / "a").write_text("old")

    async def meddling():
        (folder / "a").write_text("theirs")
        return 1, f"password={password}"

    with pytest.raises(CheckFailed) as caught:
        await write(local, "a", content="new", validate=meddling)
    assert (folder / "a").read_text() == "old" and password not in str(caught.value)
    await write(local, "a", from_backup=str(caught.value).split("backup ")[1][:16])
    assert (folder / "a").read_text() == "theirs"


async def test_backups_are_private_bounded_and_tied_to_their_path(local, files_on, local_machine, folder, monkeypatch):
    monkeypatch.setattr(backups, "MAX_COUNT", 3)
    (folder / "a").write_text("0")
    ids = [(await write(local, "a", content=str(number))).backup_id for number in range(1, 6)]
    store = folder.parent / "data" / "backups"
    assert sorted(os.listdir(store)) == sorted(ids[2:])
    assert store.stat().st_mode & 0o77 == (store / ids[2]).stat().st_mode & 0o77 == 0
    (store / ids[3]).write_bytes((store / ids[3]).read_bytes()[:-1])
    cases = [("a", ids[0], "no backup"), ("b", ids[2], "only be"), ("a", "../x", "not a"), ("a", ids[3], "damaged")]
    for path, backup_id, words in cases:
        with pytest.raises(ShellkeepError, match=words):
            await local.plan_write(path, from_backup=backup_id)
    monkeypatch.setattr(backups, "MAX_KILOBYTES", 0)
    (folder / "a").unlink()
    await write(files_on(local_machine, folder), "a", from_backup=ids[2])
    assert (folder / "a").read_text() == "2"
    latest = await write(local, "a", content="x")
    assert os.listdir(store) == [latest.backup_id]
    assert (await write(local, "a", content="y", backup=False)).backup_id is None


@pytest.mark.parametrize(
    "plan",
    [{}, {"content": "", "from_backup": "x"}, {"content": "", "mode": "rw"}, {"content": "", "encoding": "hex"},
     {"content": "a!", "encoding": "base64"}, {"content": "\ud800"}, {"content": "x" * (MAX_FILE_BYTES + 1)}],
)  # fmt: skip
async def test_bad_writes_are_refused(local, plan):
    with pytest.raises(InvalidRequest):
        await local.plan_write("a", **plan)


async def test_only_regular_files_up_to_10_mb_are_written(local, folder):
    (folder / "big").write_bytes(b"x\n" * (MAX_FILE_BYTES // 2 + 1))
    os.mkfifo(folder / "pipe")
    for path, words in {"big": "over 10 MB", "pipe": "pipe", "../work": "folder", "new/": "folder"}.items():
        with pytest.raises(InvalidRequest, match=words):
            await local.plan_write(path, content="")
    assert (await local.read("big", limit=1)).startswith("1\tx\n")


async def test_a_single_file_mount_follows_writes_from_both_sides(local, folder, in_container):
    (folder / "a").write_text("one")
    box, inside = in_container("--volume", f"{folder}/a:/app.conf")
    await write(local, "a", content="two")
    assert box.sh("cat /app.conf") == "two"
    await write(inside, "app.conf", content="three")
    assert (folder / "a").read_text() == "three"


async def test_missing_permissions_point_to_as_root(in_container):
    box, files = in_container(user="app")
    box.sh("mkdir -m 700 /closed; echo x > /shared; echo x > /private; chmod 600 /private")
    for attempt in (
        files.read("closed"),
        files.read("closed/a"),
        files.read("private"),
        files.plan_edits("shared", [Replacement("x", "y")]),
    ):
        with pytest.raises(ShellkeepError, match="as_root"):
            await attempt


async def test_a_full_disk_leaves_the_old_content(in_container):
    box, files = in_container("--tmpfs", "/small:size=64k", "--tmpfs", "/tmp/data:size=64k")
    box.sh("seq 5000 > /small/a; cp /small/a /copy")
    for path in ("small/a", "small/b"):
        with pytest.raises(ShellkeepError, match="No space left"):
            await write(files, path, content="x" * 200_000)
    box.sh("cat /dev/zero > /tmp/data/filler || :")
    with pytest.raises(ShellkeepError, match=r"back up.*No space left.*backup=false"):
        await write(files, "small/a", content="x")
    assert box.sh("cmp /small/a /copy; ls -A /small /tmp/data/backups").split() == [
        "/small:",
        "a",
        "/tmp/data/backups:",
    ]
    await write(files, "small/a", content="x", backup=False)
    assert box.sh("cat /small/a") == "x"


async def test_a_full_temporary_folder_is_named(in_container):
    box, files = in_container("--tmpfs", "/scratch:size=64k", "--env", "TMPDIR=/scratch")
    box.sh("seq 5000 > /a; cat /dev/zero > /scratch/filler || :")
    for content in ("new", ""):
        with pytest.raises(ShellkeepError, match=r"No space left on device \(in the temporary folder /scratch\)"):
            await write(files, "a", content=content)
    assert box.sh("wc -l < /a") == "5000\n"


async def test_a_file_that_another_program_has_locked_is_left_alone(local, folder, monkeypatch):
    monkeypatch.setattr(writing, "LOCK_SECS", 0)
    (folder / "a").write_text("old")
    with open(folder / "a") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(Locked, match=f"process {os.getpid()} "):
            await write(local, "a", content="new")
    assert (folder / "a").read_text() == "old"


SERVER = """
import asyncio, sys
from shellkeep.files.locating import locate
from shellkeep.files.writing import Content, writing
from shellkeep.shell.machine import Machine
from shellkeep.targets.local import LocalTarget

async def main(path, on_trial):
    (place,) = await locate(Machine(LocalTarget()), [path])
    old, new = Content(b"o" * 6_000_000, place.mode), Content(b"n" * 9_000_000, place.mode)
    async with writing(LocalTarget(), place, old, new, on_trial=bool(on_trial)):
        print(flush=True)
        await asyncio.sleep(100)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize("moment", ["sending", "writing", "checking"])
async def test_a_killed_server_leaves_a_whole_file(local, local_machine, folder, moment):
    file, staging = folder / "a", folder.parent / "staging"
    old, new = b"o" * 6_000_000, b"n" * 9_000_000
    file.write_bytes(old)
    written = file.stat().st_mtime_ns
    command = [sys.executable, "-c", SERVER, file, "yes" * (moment == "checking")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=local_machine.target.environment) as server:
        reached = {
            "sending": lambda: staged(staging) or file.stat().st_mtime_ns != written,
            "writing": lambda: file.stat().st_mtime_ns != written,
            "checking": server.stdout.readline,
        }[moment]
        while not reached() and server.poll() is None:
            pass
        server.kill()
    await eventually(lambda: not staged(staging))
    assert file.read_bytes() in {"sending": (old, new), "writing": (new,), "checking": (old,)}[moment]
    await write(local, "a", content="next", backup=False)


@pytest.mark.parametrize("moment", ["sending", "checking"])
async def test_a_cut_link_leaves_the_old_file(files_on, new_sshd, folder, client_home, tmp_path, moment):
    (staging := tmp_path / "staging").mkdir()
    server = new_sshd(SetEnv=f"HOME={client_home} TMPDIR={staging}")
    (folder / "a").write_text("old")
    with Proxy(server.port) as proxy:
        target = ssh_target(server, tmp_path, port=proxy.port, fingerprint=server.fingerprint)
        files = files_on(machine := Machine(target, data_folder=str(tmp_path / "data")), folder)

        async def cut():
            while not staged(staging):
                await asyncio.sleep(0)
            proxy.cut()
            return 0, ""

        change = await files.plan_write("a", content="n\n" * 4_000_000)
        steps = [files.apply(change, validate=cut)] if moment == "checking" else [files.apply(change), cut()]
        with pytest.raises(ShellkeepError, match="from_backup=bak-"):
            await asyncio.gather(*steps)
        await eventually(lambda: not staged(staging))
        assert await files.read("a") == "1\told"
        await machine.close()
        await target.close()
