"""Pods, inventories and fleets, against the tools that an operator would otherwise use."""

import asyncio
import itertools
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rig import Row, interleaved, server, timed
from tests.support.kubernetes import Cluster
from tests.support.sshd import Sshd

FLEET = 50
LISTED = 1000


async def run(*argv, **options):
    done = await asyncio.to_thread(subprocess.run, argv, input=b"", capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


async def pod():
    with Cluster() as cluster:
        name = cluster.create_pod().wait().name
        async with server("shellkeep", {"kubectl": cluster.program, "hosts": {"api": {"pod": name}}}) as ours:
            session = await ours.session(transport="kubernetes", pod=name)
            in_session, alone, fresh = await interleaved(
                30,
                lambda: ours.run(session, "echo hi"),
                lambda: ours.call("server_run", host="api", command="echo hi"),
                lambda: run(cluster.program, "exec", name, "--container=app", "--", "echo", "hi"),
            )
    yield Row("`echo hi` in a pod session, against a fresh `kubectl exec`", in_session, fresh, "ms", 0.1)
    yield Row("The same with `server_run`, which looks the pod up", alone, fresh, "ms")


async def inventory():
    async def start(config):
        """Milliseconds until a local command has answered, and until the hosts are listed."""
        began = time.perf_counter()
        async with server("shellkeep", config) as ours:
            await ours.call("server_run", host="local", command="echo hi")
            ready = (time.perf_counter() - began) * 1000
            listing = await timed(ours.call("server_hosts")) if config else 0
        return ready, ready + listing

    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as unused:
        way = {"ansible_host": "127.0.0.1", "ansible_port": unused.getsockname()[1]}
        groups = {f"site{site}": {"hosts": {f"node{site}-{n}": way for n in range(LISTED // 10)}} for site in range(10)}
        (path := Path(folder, "hosts.yml")).write_text(json.dumps(groups))
        rounds = [(*await start({"inventory": str(path)}), (await start({}))[0]) for _ in range(5)]
        unused.setblocking(False)
        try:
            unused.accept()
            raise AssertionError("a host of the inventory was called")
        except BlockingIOError:
            pass
    ready, listed, plain = map(statistics.median, zip(*rounds, strict=True))
    yield Row(f"Time that an inventory of {LISTED:,} hosts adds to the start", max(0, ready - plain), None, "ms", 1000)
    yield Row("What it adds to a first call that needs its hosts at once", listed - plain, None, "ms")


async def fleet():
    """Both keep their connections: Ansible with ControlPersist, one for each host."""
    with Sshd(MaxStartups=2 * FLEET) as sshd:
        names, numbers = [f"h{number}" for number in range(FLEET)], itertools.count()
        for name in names:
            (sshd.home / name).mkdir()
            (sshd.home / name / "app.conf").write_text("port = 8000\n")
        (known := sshd.folder / "known").write_text(sshd.known_hosts_line)
        options = f"-F none -oUserKnownHostsFile={known} -oControlMaster=auto -oControlPersist=600"
        (listing := sshd.folder / "hosts.ini").write_text(
            "[fleet]\n"
            + "".join(f"{name} ansible_ssh_extra_args=-oControlPath={sshd.folder}/{name}\n" for name in names)
            + f"[fleet:vars]\nansible_host=127.0.0.1\nansible_port={sshd.port}\nansible_user={sshd.user}\n"
            + f"ansible_private_key_file={sshd.key_path}\nansible_python_interpreter={sys.executable}\n"
        )
        env = {"PATH": os.environ["PATH"], "HOME": str(sshd.folder), "LC_ALL": "C.UTF-8"}
        env |= {"ANSIBLE_PIPELINING": "1", "ANSIBLE_SSH_ARGS": options}
        hosts = {name: {"stacks": str(sshd.home / name)} for name in names}
        async with server("shellkeep", {"inventory": str(listing), "hosts": hosts}) as ours:

            async def edit():
                change = {
                    "host": "@fleet",
                    "path": "app.conf",
                    "old_string": "port",
                    "new_string": f"# {next(numbers)}\nport",
                }
                assert (await ours.call("server_file_edit", **change))["status"] == "needs_confirmation"
                done = await ours.call("server_file_edit", **change, confirm=True)
                assert [each["status"] for each in done["hosts"]] == ["done"] * FLEET, done

            def replace():
                path = f"{sshd.home}/{{{{inventory_hostname}}}}/app.conf"
                change = f"path={path} regexp=^port replace='# {next(numbers)}\nport'"
                ansible = Path(sys.executable).with_name("ansible")
                return run(ansible, "fleet", "-i", listing, f"--forks={FLEET}", "-m", "replace", "-a", change, env=env)

            times = await interleaved(3, edit, replace)
        edits = {(sshd.home / name / "app.conf").read_text().count("#") for name in names}
        assert edits == {next(numbers)}, edits
    yield Row(f"An edit on {FLEET} hosts, previewed and confirmed, against Ansible's `replace`", *times, "ms", 0.2)
