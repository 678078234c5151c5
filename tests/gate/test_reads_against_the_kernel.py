"""Runs the rules' `read` examples under strace, in a throwaway container with no network and this machine's /usr."""

import io
import re
import shlex
import shutil
import tarfile

import pytest

from shellkeep.gate.classify import classify
from shellkeep.gate.rules.table import built_in
from shellkeep.gate.user_rules import examples
from tests.support.fixtures import required
from tests.support.services import find_program

PATH = "/usr/sbin:/usr/bin"
CHANGING = [
    "unlink",
    "unlinkat",
    "rename",
    "renameat",
    "renameat2",
    "mkdir",
    "mkdirat",
    "rmdir",
    "link",
    "linkat",
    "symlink",
    "symlinkat",
    "mknod",
    "mknodat",
    "chmod",
    "fchmodat",
    "chown",
    "lchown",
    "fchownat",
    "truncate",
    "utime",
    "utimes",
    "utimensat",
    "setxattr",
    "lsetxattr",
    "removexattr",
    "creat",
    "mount",
    "umount2",
    "move_mount",
    "swapon",
    "swapoff",
    "reboot",
    "sethostname",
    "settimeofday",
    "clock_settime",
    "init_module",
    "finit_module",
    "delete_module",
]
SIGNALLING = ["kill", "tkill", "tgkill", "pidfd_send_signal"]
STREAMS = r"^/dev/(null|tty|std(out|err)|fd/\d+|pts/\d+|ptmx)$|^/proc/self/"
NAMES_A_HOST = r"example\.com|192\.0\.2|web1|-h (db|cache)|kafka:| nas"
# What a program writes for itself alone, by program. docs/security.md says that reads may do this.
OWN_NOTES = {
    "gcloud|gsutil|bq": r"^/root/\.(config(/gcloud(/|$)|$)|gsutil(/|$))",
    "git": r"/\.git/index(\.lock)?$",
    "java|javac|keytool": r"^/tmp/hsperfdata_|^\d+$",
    "npm": r"^/root/\.npm(/|$)",
    "python3?|pip3?": r"/__pycache__(/|$)",
    "sqlite3": r"^/work/app\.db$",  # opened for writing, though nothing is written
    "tmux": r"^/tmp/tmux-",
    "top": r"^/root/\.config(/procps)?$",
}
SET_UP = """
cd /work; git init -q -b main; mkdir src old new a b
for name in notes.txt app.log main.c in words names a.txt a.bin deploy.sh src/a.py .gitignore; do echo a >$name; done
echo {} | tee package.json >config.json
gzip -k app.log; tar czf backup.tgz notes.txt; tar cf backup.tar notes.txt
sqlite3 app.db 'create table users (id)'
git add -A; git -c user.name=a -c user.email=a@b commit -qm first; echo b >>main.c; echo c >untracked
"""
RUN_EACH = """
cd /work; export calls=$1
awk '{ print NR; print }' | xargs -d '\\n' -n 2 -P 8 sh -c \\
  'timeout -s KILL 8 strace -f --seccomp-bpf -qq -s 300 -e "trace=$calls" -o /traces/$0 bash -c "$1" >/dev/null 2>&1; :'
cd /traces; grep -H '' *; rm ./*
"""


@pytest.fixture(scope="module")
def box(docker_engine):
    with required():
        find_program("strace", "strace")
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in ("bin", "sbin", "lib", "lib64", "etc/alternatives", "etc/ld.so.cache", "etc/os-release"):
            archive.add(f"/{name}", name)
    image = docker_engine.import_image("bare", buffer.getvalue())
    scratch = [f"--tmpfs={folder}" for folder in ("/work", "/traces", "/tmp", "/root", "/var")]
    options = ("--volume=/usr:/usr:ro", f"--env=PATH={PATH}", "--env=HOME=/root", *scratch)
    with docker_engine.run(image, *options) as container:
        container.sh("echo root:x:0:0::/root:/bin/sh >/etc/passwd\n" + SET_UP)
        yield container


def changes(box, commands):
    """For each command that did, or tried to, change something: the calls that show it."""
    calls = ",".join(f"?{name}" for name in ("execve", "open", "openat", "openat2", *CHANGING, *SIGNALLING))
    traced = box.sh(f"set -- {shlex.quote(calls)}\n{RUN_EACH}", stdin="".join(f"{each}\n" for each in commands))
    lines = re.findall(r"^(\d+):(\d+) +(\w+)\((.*)", traced, re.MULTILINE)
    assert {int(number) for number, *_ in lines} == set(range(1, len(commands) + 1))
    own, found = {(number, process) for number, process, _, _ in lines}, {}
    for number, _, call, arguments in lines:
        command = commands[int(number) - 1]
        path = "".join(re.findall(r'"([^"]*)"', arguments)[-1:])
        if call in SIGNALLING:
            counts = "SIG" in arguments and (number, re.match(r"-?(\d+)", arguments)[1]) not in own | {(number, "0")}
        else:
            counts = call in CHANGING or (call != "execve" and re.search(r"O_(WRONLY|RDWR|CREAT|TRUNC)", arguments))
            excused = (pattern for name, pattern in OWN_NOTES.items() if re.search(rf"\b({name})\b", command))
            counts = counts and not any(re.search(pattern, path) for pattern in (STREAMS, *excused))
        if counts:
            found.setdefault(command, []).append(f"{call}({arguments[:120]}")
    return found


def runs_here(command):
    builtins = {"cd", "set", "export", "eval", "command", "read", "type", "trap", "alias", "ulimit", "umask", "time"}
    return not re.search(NAMES_A_HOST, command) and all(
        name in builtins or shutil.which(name, path=PATH) for name in classify(command).programs
    )


def test_the_trace_shows_a_write_and_a_signal(box):
    wrong = ["sort -o sorted names", "kill -CONT 1", "mkdir /usr/x"]
    assert list(changes(box, [*wrong, "ls >/dev/null"])) == wrong


def test_no_read_writes_signals_or_mounts(box):
    reads = [
        text for file in built_in() for rule in file.entries() for _, risk, text in examples(rule) if risk == "read"
    ]
    installed = list(filter(runs_here, reads))
    assert len(installed) > 100
    found = changes(box, installed)
    assert not found, "\n".join(f"{command}: {list(dict.fromkeys(calls))[:4]}" for command, calls in found.items())
