"""What calls cost over a link with 100 ms of round trip, to a real sshd."""

import asyncio
import contextlib
import itertools
import queue
import socket
import statistics
import subprocess
import threading
import time

from benchmarks.rig import Row, server, timed
from tests.support.proxy import Proxy
from tests.support.sshd import Sshd

ROUND_TRIP_SECS = 0.1
ROUNDS = 3


class SlowLink(Proxy):
    """Delays each direction, and counts round trips by cause and not by the clock, so a busy machine adds none.

    What the client sends after an answer of trip n belongs to trip n + 1, and so does what the server sends after that.
    """

    def __init__(self, to_port):
        self.trips = 0
        self._asked = 0
        self._busy_until = 0.0
        super().__init__(to_port)

    async def quiet(self):
        """Until the last call's stragglers, such as the closing of a channel, have passed."""
        while time.monotonic() < self._busy_until + ROUND_TRIP_SECS:
            await asyncio.sleep(0.02)

    def _relay(self, client):
        time.sleep(ROUND_TRIP_SECS)  # TCP's own handshake
        super()._relay(client)

    def _pump(self, source, sink):
        outward, in_flight = source.getsockname()[1] == self.port, queue.SimpleQueue()
        delivery = threading.Thread(target=self._deliver, args=(in_flight, sink, outward), daemon=True)
        delivery.start()
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                due = self._busy_until = time.monotonic() + ROUND_TRIP_SECS / 2
                in_flight.put((due, self.trips + 1 if outward else self._asked, data))
        in_flight.put(None)
        delivery.join()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _deliver(self, in_flight, sink, outward):
        with contextlib.suppress(OSError):
            for due, trip, data in iter(in_flight.get, None):
                time.sleep(max(0, due - time.monotonic()))
                if outward:
                    self._asked = max(self._asked, trip)
                else:
                    self.trips = max(self.trips, trip)
                sink.sendall(data)


@contextlib.contextmanager
def far_host():
    with Sshd() as sshd, SlowLink(sshd.port) as slow:
        host = {"ssh": f"{sshd.user}@127.0.0.1:{slow.port}", "key_path": str(sshd.key_path)}
        yield sshd, slow, {"allow": ["touch", "sh"], "hosts": {"far": host}}


def new_project(folder):
    (folder / "src").mkdir(parents=True)
    for number in range(20):
        (folder / "src" / f"module_{number}.py").write_text(f"value = {number}\n")
    (folder / "f").write_text("port = 8000\n")
    (folder / "build").write_text('echo $$ >>"$1"\n')
    return str(folder)


async def link():
    with far_host() as (sshd, slow, config):
        async with server("shellkeep", config) as ours:
            numbers = itertools.count()
            plain_folder, project = new_project(sshd.home / "plain"), new_project(sshd.home / "project")

            async def trips(measure, must, action, prepare=None):
                """The median of the rounds after the first, which warms up."""
                rounds = []
                for _ in range(1 + ROUNDS):
                    if prepare:
                        await prepare()
                    await slow.quiet()
                    before = slow.trips
                    took = await timed(action())
                    rounds.append((slow.trips - before, took))
                counts, times = zip(*rounds[1:], strict=True)
                return Row(measure, statistics.median(counts), None, f"trips, {statistics.median(times):,.0f} ms", must)

            async def confirmed(tool, **arguments):
                assert (await ours.call(tool, **arguments))["status"] == "needs_confirmation"
                assert (await ours.call(tool, **arguments, confirm=True))["status"] == "done"

            def open_session(**arguments):
                return ours.session(transport="ssh", host="far", **arguments)

            async def change(session, command):
                assert (await ours.run(session, command))["change_id"]

            def touch(session):
                return change(session, f"touch new-{next(numbers)}")

            def edit():
                new = f"# {next(numbers)}\nport"
                return confirmed("server_file_edit", host="far", path=file, old_string="port", new_string=new)

            async def spoil():
                (sshd.home / "project" / "f").write_text("broken\n")
                await touch(kept)

            plain, kept, file = await open_session(), await open_session(workspace=project), f"{plain_folder}/f"
            await ours.run(plain, f"cd {plain_folder}")
            yield await trips("`echo hi`", 1, lambda: ours.run(plain, "echo hi"))
            yield await trips("`cat f`", 1, lambda: ours.run(plain, "cat f"))
            yield await trips("A file read", 1, lambda: ours.call("server_file_read", host="far", path=file))
            yield await trips("A change with no workspace", 2, lambda: touch(plain))
            yield await trips("`grep -r`", 2, lambda: ours.run(plain, "grep -r value ."))
            yield await trips("A change in a workspace", 3, lambda: touch(kept))
            yield await trips("A change by an unknown program", 3, lambda: change(kept, f"sh build {next(numbers)}"))
            yield await trips("An edit, previewed and confirmed", 4, edit)
            saved = (await ours.call("session_checkpoint", session_id=kept))["checkpoint_id"]
            yield await trips(
                "A restore, previewed and confirmed",
                6,
                lambda: confirmed("session_restore", session_id=kept, checkpoint_id=saved),
                prepare=spoil,
            )
            opened = [plain, kept]

            async def close_sessions():  # sshd takes ten channels on a connection, and a second one would be cold
                while opened:
                    await ours.call("session_destroy", session_id=opened.pop())

            async def new_session(**arguments):
                opened.append(await open_session(**arguments))

            yield await trips("A new session", 3, new_session, close_sessions)
            yield await trips(
                "A new session with a workspace", 3, lambda: new_session(workspace=project), close_sessions
            )


async def login():
    with far_host() as (sshd, slow, config):
        known = sshd.folder / "known"
        known.write_text(sshd.known_hosts_line.replace(f":{sshd.port} ", f":{slow.port} "))
        fresh = ["ssh", "-F", "none", "-i", sshd.key_path, "-p", str(slow.port), f"-oUserKnownHostsFile={known}"]
        fresh += [f"{sshd.user}@127.0.0.1", "true"]
        rounds = []
        for _ in range(ROUNDS):
            async with server("shellkeep", config | {"login_path": True}) as ours:
                first = await timed(ours.session(transport="ssh", host="far"))
            rounds.append((first, await timed(asyncio.to_thread(subprocess.run, fresh, check=True))))
        times = map(statistics.median, zip(*rounds, strict=True))
        yield Row("The first session at 100 ms, against a fresh `ssh host true`", *times, "ms", 1.3)
