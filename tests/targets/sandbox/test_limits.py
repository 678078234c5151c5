"""Every limit is tried against files, sockets and processes that the test itself sets up."""

import asyncio
import contextlib
import os
import secrets
import shutil
import socket
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from shellkeep.errors import InvalidRequest, Refused, TargetError
from shellkeep.targets.base import TerminalSize
from shellkeep.targets.sandbox.outside import CredentialScan, refuses
from tests.support.fixtures import need
from tests.targets.sandbox.sites import (
    GIT,
    everywhere,
    finish,
    private_folder,
    python,
    run,
    succeeding,
    until,
)


@everywhere
async def test_only_the_workspace_and_a_private_tmp_are_writable(site, tmp_path):
    await site.outside("echo kept > ../beside; ln -s ../beside link")
    (tmp_path / "unseen").touch()
    sandbox = await site.open()
    name = f"/tmp/{secrets.token_hex(8)}"
    assert await run(sandbox, f"echo a > made; echo b > {name}; pwd") == (0, f"{site.workspace}\n")
    assert await run(sandbox, f"cat {name}") == (0, "b\n")
    await succeeding(sandbox, ["echo x > ../beside", "echo x > link", "ln ../beside hard && echo x > hard"])
    assert not await succeeding(sandbox, ["touch ~/new", f"ls {tmp_path}/unseen", f"mv {site.top} {site.top}-moved"])
    assert (site.workspace / "made").read_text() == "a\n"
    assert (site.top / "beside").read_text() == "kept\n"
    assert not os.path.exists(name)
    assert not await succeeding(await site.open(), [f"cat {name}"])


async def test_without_a_workspace_only_tmp_is_writable(site):
    sandbox = await site.open(workspace=None)
    assert await succeeding(sandbox, ["touch /tmp/a", f"touch {site.workspace}/a", "touch ~/a"]) == ["touch /tmp/a"]


@everywhere
async def test_it_has_no_capabilities_and_cannot_undo_its_mounts(site):
    await site.outside("echo A=1 > .env")
    sandbox = await site.open()
    _, status = await run(sandbox, "grep -E '^Cap(Prm|Eff|Amb)' /proc/self/status | cut -f2 | sort -u")
    assert status == "0" * 16 + "\n"
    attempts = ["umount .env", "mount -o remount,rw,bind .git", "unshare -Urm umount .env"]
    assert not await succeeding(sandbox, attempts)


@everywhere
async def test_credentials_and_our_own_files_are_out_of_reach(site):
    await site.outside(
        "mkdir -p ~/.ssh ~/dotfiles/aws ~/other/app 'sub dir/.kube' ../state ../peer; ln -s dotfiles/aws ~/.aws\n"
        "for f in .env .env.example .env.test 'sub dir/.kube/config' real ~/.ssh/id_ed25519 ~/.ssh/known_hosts "
        '~/.aws/credentials ~/other/app/.env ../state/audit ../peer/.env ~/ours.toml; do echo value > "$f"; done\n'
        "ln -s real .env.local"
    )
    sandbox = await site.open(exempt=[".env.test"], hidden=[str(site.state), "~/ours.toml", "~/later"])
    await site.outside("echo value > .env.new; echo value > ~/later/file")
    readable = ["cat .env.example", "cat .env.test", "cat ~/.ssh/known_hosts"]
    blocked = [".env", ".env.new", "real", "sub*/.kube/config", "~/.ssh/id_ed25519", "~/dotfiles/aws/credentials"]
    blocked += ["~/other/app/.env", "../peer/.env", "../state/audit", "~/ours.toml", "~/later/file"]
    changes = ["echo x > .env", "rm .env", "mv .env a", "ln .env a", "mv sub*/.kube b", "mv sub* c"]
    assert await succeeding(sandbox, [*readable, *(f"cat {name}" for name in blocked), *changes]) == readable
    assert (site.workspace / ".env").read_text() == "value\n"


async def test_a_slow_search_is_reused_for_twenty_times_as_long(site, monkeypatch):
    readings = iter([0, 1, 19, 20, 21])
    monkeypatch.setattr("shellkeep.targets.sandbox.outside._QUICK_SCAN_SECS", 0.1)
    monkeypatch.setattr("shellkeep.targets.sandbox.outside.time", SimpleNamespace(monotonic=lambda: next(readings)))
    scan = CredentialScan(site.inner, 'cd "$1" && printf "%s\\0" *', [str(site.workspace)], bool)
    await site.outside("touch old")
    assert await scan.found() == ["old"]
    await site.outside("mv old new")
    assert [await scan.found(), await scan.found()] == [["old"], ["new"]]


@pytest.mark.parametrize("site", ["local", "unprivileged"], indirect=True)
async def test_closing_a_folder_does_not_hide_a_credential_from_the_search(site):
    await site.outside("mkdir sub; echo value > sub/.env")
    first = await site.open()
    assert (await run(first, "chmod 0 sub"))[0] == 0
    for sandbox in (first, await site.open()):
        assert not await succeeding(sandbox, ["chmod 700 sub; cat sub/.env"])


async def test_our_own_files_are_safe_inside_the_workspace(site):
    await site.outside("mkdir -p a/state; echo x > a/state/log")
    sandbox = await site.open(hidden=[f"{site.workspace}/a/state"])
    assert not await succeeding(sandbox, ["cat a/state/log", "touch a/state/new", "mv a b"])
    with pytest.raises(Refused, match="could create the settings file"):
        await site.open(hidden=[f"{site.workspace}/config.toml"])
    with pytest.raises(Refused, match="own files"):
        await site.open(workspace=f"{site.workspace}/a/state", hidden=[f"{site.workspace}/a"])


@everywhere
async def test_git_commits_but_cannot_plant_hooks_or_settings(site):
    await site.outside(
        "git init -q; rm -r .git/hooks; git init -q vendor/lib; echo A=1 > .env; echo a > a; touch b.log\n"
        "mkdir -p ~/.config/git; printf '*.log\\nvendor\\n' > ~/.config/git/ignore"
    )
    sandbox = await site.open()
    assert await run(sandbox, f"git add -A && {GIT} commit -qm first && git ls-files") == (0, "a\n")
    attempts = ["mv .git old", "mv vendor old", "git config core.fsmonitor x", "mv .git/hooks .git/old"]
    for git in (".git", "vendor/lib/.git"):
        attempts += [f"mkdir -p {git}/hooks; touch {git}/hooks/pre-commit", f"echo >> {git}/config", f"rm {git}/config"]
    assert not await succeeding(sandbox, attempts)
    assert await site.outside("git log --format=%s") == "first\n"


async def test_a_missing_git_folder_cannot_be_made_and_nothing_is_left(site):
    first, second = await site.open(), await site.open()
    await first.close()
    assert (site.workspace / ".git").is_dir()
    assert not await succeeding(second, ["git init", "mkdir -p .git/hooks", "rmdir .git", "touch .git/config"])
    await second.close()
    assert os.listdir(site.workspace) == []


async def test_a_repository_made_outside_later_is_usable_and_protected(site):
    sandbox = await site.open()
    await site.outside("git init -q")
    commit = f"{GIT} commit --allow-empty -m a"
    assert await succeeding(sandbox, [commit, "touch .git/hooks/pre-commit"]) == [commit]


async def test_a_git_file_and_the_folder_that_it_names_are_protected(site):
    await site.outside("git init -q --separate-git-dir store")
    commit = f"{GIT} commit --allow-empty -m a"
    attempts = [commit, "echo 'gitdir: x' > .git", "rm .git", "touch store/hooks/pre-commit", "echo >> store/config"]
    assert await succeeding(await site.open(), attempts) == [commit]


async def test_linked_hooks_stay_as_they_are(site):
    await site.outside("git init -q; mv .git/hooks hooks; ln -s ../hooks .git/hooks")
    assert not await succeeding(await site.open(), ["rm .git/hooks", "touch .git/hooks/pre-commit", "touch hooks/a"])
    await site.outside("mv .git store; ln -s store .git")
    with pytest.raises(Refused, match="is a link"):
        await site.open()


async def test_a_link_in_place_of_a_protected_folder_is_not_mounted(site):
    await site.outside("git init -q sub")
    sandbox = await site.open()
    await site.outside("rm -rf sub; ln -s ../home sub")
    assert not await succeeding(sandbox, ["touch sub/a", "touch ~/a"])


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("site", ["local", "unprivileged"], indirect=True)
async def test_sockets_are_out_of_reach_and_the_network_is_as_allowed(site, network):
    sandbox = await site.open(network=network)
    abstract, stream, datagram = "\0" + secrets.token_hex(8), f"{site.top}/agent", f"{site.top}/log"
    with contextlib.ExitStack() as stack:
        for address, kind in (
            (abstract, socket.SOCK_STREAM),
            (stream, socket.SOCK_STREAM),
            (datagram, socket.SOCK_DGRAM),
        ):
            server = stack.enter_context(socket.socket(socket.AF_UNIX, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            if address != abstract:
                os.chmod(address, 0o777)
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        calls = [
            f"create_connection(('127.0.0.1', {port}))",
            f"socket(AF_UNIX).connect({stream!r})",
            f"socket(AF_UNIX).connect(bytes({list(abstract.encode())}))",
            f"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', {datagram!r})",
        ]
        attempts = [python(f"from socket import *; {call}") for call in calls]
        assert await succeeding(site.inner, attempts) == attempts
        assert await succeeding(sandbox, attempts) == attempts[:network]
    assert await run(sandbox, 'echo "${SSH_AUTH_SOCK-unset}"') == (0, "unset\n")


@everywhere
async def test_other_processes_cannot_be_seen_or_signalled(site):
    other = await site.inner.spawn(["sh", "-c", "echo $$; read line"])
    pid = int(await other.stdout.read())
    sandbox = await site.open()
    assert not await succeeding(sandbox, [f"kill -0 {pid}", f"cat /proc/{pid}/cmdline"])
    other.close_stdin()
    await finish(other)


async def test_real_work_runs(site):
    (site.workspace / "test_it.py").write_text(
        "import asyncio, multiprocessing, socket\n"
        "def test_it(tmp_path):\n"
        "    (tmp_path / 'a').touch()\n"
        "    asyncio.run(asyncio.sleep(0))\n"
        "    socket.create_connection((server := socket.create_server(('127.0.0.1', 0))).getsockname())\n"
        "    with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "        assert pool.map(abs, [-1]) == [1]\n"
    )
    (site.workspace / "hi.c").write_text('#include <stdio.h>\nint main(void) { puts("built"); }\n')
    need("cc", "gcc")
    # The environment of these tests may lie in /tmp, which the sandbox does not see.
    libraries = Path(pytest.__file__).parent.parent
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(libraries / name, site.workspace / "lib" / name)
    shutil.copy(libraries / "py.py", site.workspace / "lib")
    script = f"{os.path.realpath(sys.executable)} -m venv env && . env/bin/activate && pip --version"
    code, output = await run(
        await site.open(), f"{script} && PYTHONPATH=lib python -m pytest -q test_it.py; cc hi.c && ./a.out"
    )
    assert code == 0 and "1 passed" in output and output.endswith("built\n"), output


@everywhere
async def test_a_terminal_has_job_control_and_ctrl_c(site):
    sandbox = await site.open()
    shell = await sandbox.spawn(["env", "PS1=ready> ", "bash", "--norc"], terminal=TerminalSize(24, 80))
    seen = await until(shell, b"ready>")
    sleeper = b"sh -c 'echo $((6 * 7))z; exec sleep 100'\n"
    for keys, answer in (sleeper, b"42z"), (b"\x03", b"ready>"), (sleeper, b"42z"), (b"\x1a", b"Stopped"):
        await shell.write(keys)
        seen += await until(shell, answer)
    await shell.write(b"kill -9 %1; while kill -0 %1; do sleep 0.01; done; exit 5\n")
    code, rest = await finish(shell)
    assert code == 5
    assert "job control" not in seen.decode() + rest and "process group" not in seen.decode() + rest


async def test_a_program_on_a_terminal_outlives_the_keys_that_it_handles(site):
    code = "import time\ntry:\n print('go', flush=True); time.sleep(100)\nexcept KeyboardInterrupt:\n input('caught')"
    sandbox = await site.open()
    program = await sandbox.spawn(["python3", "-c", code], terminal=TerminalSize(24, 80))
    await until(program, b"go")
    await program.write(b"\x03")
    await until(program, b"caught")
    await program.write(b"\x1a")
    await until(program, b"^Z")
    await program.write(b"\n")
    assert (await finish(program))[0] == 0
    typing = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')"
    assert "PermissionError" in (await finish(await sandbox.spawn(["python3", "-c", typing], terminal=(24, 80))))[1]


async def test_a_job_outlives_its_parent_and_its_folder_is_pruned_later(site):
    sandbox = await site.open()
    job = "echo kept > /tmp/a; touch started; until [ -e go ]; do sleep 0.02; done; cp /tmp/a result"
    argv = await sandbox.wrap(["sh", "-c", job])
    folder = await private_folder(sandbox)
    await finish(await site.inner.spawn(["sh", "-c", '"$@" </dev/null >/dev/null 2>&1 &', "sh", *argv]))
    sandbox.keep_temporary()
    await sandbox.close()
    async with asyncio.timeout(20):
        while not (site.workspace / "started").exists():
            await asyncio.sleep(0.02)
        os.utime(folder, (0, time.time() - 2 * 86400))
        await site.open()
        assert folder.exists()
        (site.workspace / "go").touch()
        while folder.exists():
            await site.open()
    assert (site.workspace / "result").read_text() == "kept\n"


@pytest.mark.parametrize("site", ["local", "unprivileged"], indirect=True)
async def test_close_removes_the_temporary_folder(site):
    sandbox = await site.open()
    folder = await private_folder(sandbox)
    await run(sandbox, f"mkdir -p /tmp/a/b; ln -s {site.home} /tmp/a/home; touch ~/x; chmod 0 /tmp/a")
    await sandbox.close()
    assert not folder.exists() and site.home.is_dir()


async def test_wide_workspaces_are_refused(site):
    (site.workspace / "link").symlink_to(site.home)
    for folder in ("/", "~", str(site.home), str(site.top), f"{site.workspace}/link", f"{site.workspace}/..", "/tmp"):
        assert await refuses(site.inner, folder)
        with pytest.raises(Refused, match="project's folder"):
            await site.open(workspace=folder)
    assert not await refuses(site.inner, str(site.workspace))
    with pytest.raises(InvalidRequest, match="not a folder"):
        await site.open(workspace=f"{site.top}/nowhere")


@pytest.mark.parametrize(("failures", "runs"), [(0, 1), (2, 1), (3, 0)])
async def test_a_failed_set_up_is_tried_again_and_a_failed_command_is_not(site, failures, runs):
    vanishing = f"""#!/bin/sh
    for mark in {site.top}/fail-*; do
      case $* in *--seccomp*) [ ! -e "$mark" ] || {{ rm "$mark"; set -- --bind "$mark" /gone "$@"; break; }} ;; esac
    done
    exec {shutil.which("bwrap")} "$@"
    """
    (site.home / "bwrap").write_text(vanishing)
    (site.home / "bwrap").chmod(0o755)
    site.inner.environment["PATH"] = f"{site.home}:{site.inner.environment['PATH']}"
    sandbox = await site.open()
    for number in range(failures):
        (site.top / f"fail-{number}").touch()
    code, output = await run(sandbox, "echo began; for fd in 5 6 8; do test -e /proc/$$/fd/$fd && echo leak; done")
    assert (code, output.count("began"), output.count("bwrap: ")) == (1, runs, failures)
    assert "leak" not in output


async def test_a_lasting_failure_to_set_up_is_told_once(site):
    (site.home / "bwrap").write_text(f'#!/bin/sh\nexec {shutil.which("bwrap")} --bind {site.top}/gone /gone "$@"\n')
    (site.home / "bwrap").chmod(0o755)
    site.inner.environment["PATH"] = f"{site.home}:{site.inner.environment['PATH']}"
    with pytest.raises(TargetError) as failure:
        await site.open()
    assert (str(failure.value).count("bwrap: "), "again" in str(failure.value)) == (1, False)


async def test_it_is_refused_where_bubblewrap_is_missing_or_broken(site):
    site.inner.environment["PATH"] = str(site.home)
    with pytest.raises(TargetError, match="apt install bubblewrap"):
        await site.open()
    (site.home / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n")
    (site.home / "bwrap").chmod(0o755)
    with pytest.raises(TargetError, match=r"No permissions to create.*user namespaces"):
        await site.open()
    assert os.listdir(site.workspace) == []
