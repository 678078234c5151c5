import os
import shutil
import stat
import subprocess
from pathlib import Path

from shellkeep.gate.credentials import Credentials
from shellkeep.targets.local import LocalTarget
from shellkeep.undo.checkpoints import Workspace

NOBODY = 65534


class Unprivileged(LocalTarget):
    """Permissions mean nothing to root, so a suite that runs as root does these tests as nobody."""

    async def spawn(self, argv, **options):
        prefix = [shutil.which("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        return await super().spawn([*prefix, *argv] if os.geteuid() == 0 else argv, **options)


def give_away(folder):
    """Hand the files to the unprivileged user, keeping the setuid bits that chown clears."""
    if os.geteuid() == 0:
        for path in (folder / name for name in picture(folder)):
            before = path.lstat()
            if (before.st_uid, before.st_gid) != (NOBODY, NOBODY):
                os.lchown(path, NOBODY, NOBODY)
                if not path.is_symlink():
                    path.chmod(before.st_mode)


def workspace(machine, root, **options):
    defaults = {"credentials": Credentials(), "max_file_bytes": 1 << 20, "keep_automatic": 50}
    return Workspace(machine, str(root), **defaults | options)


def write(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def sh(root, script):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output(["sh", "-ec", script], cwd=root, env=environment, text=True)


def picture(root):
    """Everything that a restore promises, for each path."""
    found = {}

    def visit(path):
        about = path.lstat()
        content = None
        if stat.S_ISLNK(about.st_mode):
            content = os.readlink(path)
        elif stat.S_ISREG(about.st_mode):
            content = path.read_bytes()
        found[str(path.relative_to(root))] = (stat.filemode(about.st_mode), about.st_uid, about.st_gid, content)
        if stat.S_ISDIR(about.st_mode):
            for child in path.iterdir():
                visit(child)

    visit(Path(root))
    return found


def disk_use(folder):
    return sum(path.lstat().st_size for path in Path(folder).rglob("*"))


def statuses(changes):
    return {change.path: change.status for change in changes}
