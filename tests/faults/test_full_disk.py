import contextlib
import json
import shutil
import subprocess

import pytest

from shellkeep import ShellkeepError
from shellkeep.audit.log import AuditError, AuditLog
from tests.support.agent import audit_events, engine
from tests.support.fixtures import required
from tests.support.person import Person
from tests.support.services import Unavailable


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    with required():
        if subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=1m,nr_inodes=300", "none", folder], capture_output=True
        ).returncode:
            raise Unavailable("a small file system cannot be mounted")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with contextlib.suppress(OSError), open(folder / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def use_up_inodes(folder):
    with contextlib.suppress(OSError):
        for number in range(1000):
            (folder / f"empty-{number}").touch()


def whole_events(state):
    events = []
    for line in (state / "audit" / "audit-000001.jsonl").read_text().splitlines():
        with contextlib.suppress(ValueError):
            events.append(json.loads(line))
    return events


def reserved(state):
    return sum(piece.stat().st_size for piece in (state / "reserve").iterdir())


def new_log(state):
    return contextlib.closing(AuditLog(state / "audit", max_bytes=200 << 20))


def record_change(log, command="rm big"):
    record = log.call("server_run", str, command=command)
    record.verdict("destructive", ["x" * 900] * 10)
    record.started(True, durable=True)
    record.output("stdout", "y" * 30_000)
    record.finished(0)


@pytest.mark.parametrize("exhaust", [fill, use_up_inodes])
def test_a_server_that_starts_on_a_full_disk_records_a_change_from_anothers_reserve(disk, exhaust):
    with new_log(disk) as first, new_log(disk) as second:
        first.session_opened("s", None, None, None)
        exhaust(disk)
        record_change(second)
    events = [event["event"] for event in whole_events(disk) if not event["event"].startswith("output")]
    assert events == ["session_opened", "call", "verdict", "started", "finished"]


def test_reads_leave_the_reserve_alone_and_it_is_made_again_after_running_out(disk):
    with new_log(disk) as log:
        log.session_opened("s", None, None, None)
        whole = reserved(disk)
        fill(disk)
        read = log.call("server_run", str, command="x" * 9000)
        read.started(False)
        read.finished(0)
        assert reserved(disk) == whole > 0
        with pytest.raises(AuditError, match="No space left"):
            for _ in range(100):
                fill(disk)
                record_change(log)
        assert reserved(disk) == 0
        (disk / "filler").unlink()
        log.session_closed("s", "done")
        assert reserved(disk) > whole / 2


@pytest.mark.parametrize(
    ("clean_up", "exhaust"),
    [
        ("rm {}/filler", fill),
        ("truncate -s 0 {}/filler", fill),
        (": > {}/filler", fill),
        ("rm {}/empty-*", use_up_inodes),
    ],
)
async def test_a_clean_up_is_approved_run_and_recorded_on_the_full_disk(disk, tmp_path, clean_up, exhaust):
    """With a server, and a person's terminal, that both start on the full disk, which fills again before each step."""
    command = clean_up.format(disk)
    with Person(tmp_path) as person:
        person.configure(state_dir=str(disk / "state"), confirm_by="person")
        async with person.engine() as keep:
            await keep.server_run("true")
        exhaust(disk)
        async with person.agent() as agent:
            request = (await agent.call("server_run", command=command))["request_id"]
            exhaust(disk)
            answered = person.run("approve", request, typed="y\n")
            assert answered.returncode == 0, answered.stderr
            exhaust(disk)
            assert (await agent.call("server_run", command=command))["exit_code"] == 0
        (disk / "room").write_bytes(bytes(200_000))
        shown = person.run("log", "--outcome", "ok", "--text", command).stdout
    assert all(text in shown for text in (f"$ {command}", "approved by terminal", "exit 0")), shown


@pytest.mark.parametrize("ask", ["never", "changes"])
async def test_a_read_only_state_folder_names_the_setting(disk, tmp_path, ask):
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    async with engine({"state_dir": disk / "state", "ask": ask}) as keep:
        with pytest.raises(ShellkeepError, match=r"state_dir \(SHELLKEEP_STATE_DIR\)"):
            await keep.server_run(f"touch {tmp_path}/unaudited")
    assert not (tmp_path / "unaudited").exists()


async def test_with_the_reserve_gone_reads_go_on_and_changes_do_not_run(disk, tmp_path):
    async with engine({"state_dir": disk / "state"}) as keep:
        session = (await keep.session_create("local")).session_id
        shutil.rmtree(disk / "state" / "reserve")
        fill(disk)
        flood = await keep.session_exec(session, "seq 500000; echo 'error: at last'; seq 9000")
        assert (flood.exit_code, "error: at last" in flood.stdout, bool(flood.note)) == (0, True, True)
        with pytest.raises(ShellkeepError, match="audit"):
            await keep.session_exec(session, f"touch {tmp_path}/unaudited # {'x' * 5000}")
        assert not (tmp_path / "unaudited").exists()
        (disk / "filler").unlink()
        assert (await keep.session_exec(session, f"touch {tmp_path}/audited")).exit_code == 0
    log = "".join(path.read_text() for path in (disk / "state" / "audit").glob("*.jsonl"))
    assert "/audited" in log


async def test_on_the_target_the_old_content_stays_and_sessions_go_on(disk, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(disk))
    (disk / "conf").write_text("old\n")
    async with engine({"state_dir": tmp_path / "state", "ask": "never"}) as keep:
        session = (await keep.session_create("local")).session_id
        await keep.session_exec(session, "K=kept")
        fill(disk)
        with pytest.raises(ShellkeepError, match=r"(?i)space|full"):
            await keep.server_file_write(str(disk / "conf"), "new\n" * 5000)
        assert (disk / "conf").read_text() == "old\n"
        assert (
            await keep.session_exec(session, "(sleep 0.2; echo late) & echo now", timeout_secs=10)
        ).stdout == "now\n"
        assert (await keep.session_exec(session, "exit 3")).exit_code == 3
        assert (await keep.session_exec(session, "sleep 30", timeout_secs=0.5)).timed_out
        assert (await keep.session_exec(session, "echo $K")).stdout == "kept\n"
        assert (await keep.session_create("local")).shell == "bash"
    assert "failed" in [event["event"] for event in audit_events(tmp_path / "state")]
