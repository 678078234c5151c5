import contextlib
import subprocess

import pytest

from shellkeep import ShellkeepError
from tests.support.agent import audit_events, engine
from tests.support.fixtures import required
from tests.support.services import Unavailable


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    with required():
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", folder], capture_output=True).returncode:
            raise Unavailable("a small file system cannot be mounted")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with contextlib.suppress(OSError), open(folder / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


async def test_under_the_state_folder_reads_go_on_and_changes_do_not_run(disk, tmp_path):
    async with engine({"state_dir": disk / "state"}) as keep:
        session = (await keep.session_create("local")).session_id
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
