"""server_copy to a real sshd on loopback, against OpenSSH's own programs."""

import asyncio
import os
import shutil
import statistics
import subprocess

from benchmarks.rig import Row, server, timed
from shellkeep.quoting import join
from tests.support.services import find_program
from tests.support.sshd import Sshd

ROUNDS = 3


async def copy():
    find_program("scp", "openssh-client")
    with Sshd(Subsystem="sftp /usr/lib/openssh/sftp-server") as sshd:
        known, large, small, to = (sshd.folder / name for name in ("known", "large", "small", "to"))
        known.write_text(sshd.known_hosts_line)
        with large.open("wb") as file:
            file.writelines([os.urandom(10**6)] * 1000)
        for number in range(10_000):
            (small / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (small / f"{number // 100}/{number}.py").write_text(f"value = {number}\n" * 20)
        options = join(["-F", "none", "-i", str(sshd.key_path), f"-oUserKnownHostsFile={known}", f"-oPort={sshd.port}"])
        login = f"{sshd.user}@127.0.0.1"
        config = {"ask": "never", "hosts": {"far": {"ssh": sshd.address, "key_path": str(sshd.key_path)}}}
        async with server("shellkeep", config) as ours:

            async def copied(path):
                done = await ours.call("server_copy", path=str(path), to_path=f"{to}/copy", host="local", to_host="far")
                while done["status"] == "running":
                    done = await ours.call("server_job", job_id=done["job_id"], action="wait")
                assert "Copied" in done["result"], done

            async def afresh(work):
                shutil.rmtree(to, ignore_errors=True)
                to.mkdir()
                os.sync()
                return await timed(work)

            async def against(path, command):
                rounds = []
                for _ in range(ROUNDS):
                    theirs = asyncio.to_thread(subprocess.run, command, shell=True, check=True)
                    rounds.append((await afresh(theirs), await afresh(copied(path))))
                return reversed([*map(statistics.median, zip(*rounds, strict=True))])

            await afresh(copied(known))
            before = ours.megabytes()
            times = await against(large, f"scp -q {options} {large} {login}:{to}/copy")
            yield Row("Copy 1 GB over SSH, against `scp`", *times, "ms", 1.5)
            yield Row("Memory that this adds", ours.megabytes("VmHWM") - before, None, "MB", 50)
            times = await against(small, f"tar -C {small} -cf - . | ssh {options} {login} tar -C {to} -xf -")
            yield Row("Copy 10,000 small files, against `tar \\| ssh`", *times, "ms", 1.5)
