"""State as a release wrote it. `python -m tests.released.state PATH/TO/shellkeep` has that release write it anew.

Checkpoints and backups are tied to their files' paths. So that nothing in them need be rewritten, the state is written
in one fixed folder, and unpacked there again.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.agent import connect
from tests.support.sshd import Sshd

ARCHIVE = Path(__file__).with_name("state.tar.gz")
ROOT = Path("/tmp/shellkeep-released")
WORK, STATE = ROOT / "work", ROOT / "state"
ENVIRONMENT = {"PATH": os.defpath, "HOME": str(ROOT / "home"), "SHELLKEEP_CONFIG": str(ROOT / "config.toml")}
CONF = {"host": "local", "path": f"{WORK}/app.conf"}
SECRET = hashlib.sha256(b"a job's secret").hexdigest()[:20]
SETTINGS = f"""
version = 1
state_dir = "{STATE}"
login_path = false
confirm_by = "argument"
allow = ["touch allowed"]
deny = ["shred"]
audit_log_mb = 50
auto_checkpoints_kept = 20
reply_within = 30

[hosts.local]
groups = ["all"]
ask = "destructive"

[hosts.web]
ssh = "web"
groups = ["all"]
read_only = true
"""


@contextlib.contextmanager
def empty_root():
    """Workers, and other runs on this machine, take turns."""
    lock = os.open(f"{ROOT}.lock", os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(ROOT, ignore_errors=True)
        ROOT.mkdir(mode=0o700)
        yield
    finally:
        shutil.rmtree(ROOT, ignore_errors=True)
        os.close(lock)


def unpack():
    """As if it had been written just now, since jobs and approvals expire."""
    subprocess.run(["tar", "-xpmf", ARCHIVE, "--no-same-owner", "-C", ROOT], check=True)
    for path in (STATE / "approvals").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"created": path.stat().st_mtime}))
    return json.loads((ROOT / "ids.json").read_text())


def become_web(server, seed=b"web"):
    """Make an Sshd the host `web`, with a key that is the same each time and is stored nowhere."""
    key = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(seed).digest())
    server.host_key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
    Path(f"{server.host_key}.pub").unlink(missing_ok=True)
    (ROOT / "web").mkdir(exist_ok=True)
    server.options["SetEnv"] = f"HOME={ROOT}/web"
    server.restart()
    (ROOT / "home/.ssh").mkdir(parents=True, exist_ok=True)
    (ROOT / "home/.ssh/config").write_text(
        f"Host web\n HostName 127.0.0.1\n HostKeyAlias web\n Port {server.port}\n IdentityFile {server.key_path}\n"
    )


async def _work(agent):
    async def confirmed(tool, **arguments):
        reply = await agent.call(tool, **arguments)
        return await agent.call(tool, **arguments, confirm=True) if reply.get("preview") else reply

    async def job(command, **options):
        return (await confirmed("session_exec", **session, command=command, background=True, **options))["job_id"]

    for name, text in {"app.conf": "port = 80\n", "junk": "junk\n", "src/näme 1.py": "print(1)\n"}.items():
        (WORK / name).parent.mkdir(parents=True, exist_ok=True)
        (WORK / name).write_text(text)
    (WORK / "app.conf").chmod(0o640)
    (WORK / "link").symlink_to("app.conf")
    (WORK / "empty").mkdir()
    session = {"session_id": await agent.session(workspace=str(WORK), auto_snapshot=True)}
    ids = {"checkpoint": (await agent.call("session_checkpoint", **session, label="at first"))["checkpoint_id"]}
    edit = await confirmed("server_file_edit", **CONF, old_string="80", new_string="8080")
    ids["backup"] = edit["backup_id"]
    await confirmed("session_exec", **session, command="rm -r junk link empty src")
    ids["undo"] = (await confirmed("session_restore", **session, checkpoint_id=ids["checkpoint"]))["undo_id"]
    await confirmed("session_restore", **session, checkpoint_id=ids["undo"])

    await confirmed("session_exec", **session, command=f"export API_TOKEN=$(cat {ROOT}/secret)")
    ids["failed_job"] = await job("seq 25; exit 4")
    ids["unread_job"] = await job("printenv API_TOKEN; echo unread")
    ids["stopped_job"] = await job("echo serving; sleep 600")
    ids["expired_job"] = await job("sleep 601", timeout_secs=1)
    await agent.call("server_job", job_id=ids["stopped_job"], wait_for="serving")
    await agent.call("server_job", job_id=ids["stopped_job"], action="stop")
    for name in ("failed_job", "expired_job"):
        await agent.call("server_job", job_id=ids[name], action="wait")

    await agent.call("session_exec", **session, command="echo out; echo err >&2; (exit 2)")
    await agent.call("session_exec", **session, command="sleep 30", timeout_secs=0.3)
    await agent.call("session_exec", **session, command="seq 40000")
    await agent.call("session_exec", **session, command="touch allowed")
    await agent.call("session_terminal", **session, command="echo on a terminal")
    await agent.error("session_exec", **session, command="shred app.conf")
    await agent.error("server_file_read", host="local", path=f"{WORK}/missing")
    await agent.call("server_run", host="@all", command="echo everywhere")
    await agent.call("session_exec", **session, command="rm -rf never-approved")
    await agent.call("session_destroy", **session)
    return ids


async def _write(program):
    with empty_root(), Sshd() as server:
        become_web(server)
        (ROOT / "config.toml").write_text(SETTINGS)
        (ROOT / "secret").write_text(SECRET)
        async with connect(ENVIRONMENT, cwd=ROOT, program=[program]) as agent:
            (ROOT / "ids.json").write_text(json.dumps(await _work(agent)))
        with tarfile.open(ARCHIVE, "w:gz") as archive:
            for name in ("config.toml", "ids.json", "state", "work"):
                archive.add(ROOT / name, name)


if __name__ == "__main__":
    asyncio.run(_write(sys.argv[1]))
