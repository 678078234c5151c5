"""What every target promises."""

import asyncio
import hashlib
import os
import random

import pytest

from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.quoting import to_bytes
from shellkeep.targets.base import TerminalSize, drain
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.secret import Secret
from shellkeep.targets.sudo import SudoTarget
from tests.support.fixtures import CONTRACT_PLACES
from tests.targets.running import AWKWARD_WORDS, finish, read_until, run, sh

SIZE = TerminalSize(rows=31, columns=97)


class OnPipes:
    async def test_streams_stay_apart_and_the_exit_code_arrives(self, target):
        assert await sh(target, "printf out; printf err >&2; exit 7") == (7, b"out", b"err")

    async def test_a_signal_gives_128_plus_its_number(self, target):
        assert (await sh(target, "kill -TERM $$")).code == 143
        assert (await sh(target, "kill -KILL $$")).code == 137

    async def test_arguments_arrive_exactly(self, target):
        words = [*AWKWARD_WORDS, "x" * 70_000, "'\n" * 20_000]
        done = await sh(target, r'printf "%s\0" "$@"', *words)
        assert done == (0, b"".join(to_bytes(word) + b"\0" for word in words), b"")

    async def test_a_nul_in_an_argument_is_refused(self, target):
        with pytest.raises(InvalidRequest, match="NUL"):
            await target.spawn(["echo", "a\0b"])

    async def test_a_missing_program_is_named(self, target):
        if isinstance(target, LocalTarget):
            with pytest.raises(TargetError, match="no-such-program"):
                await target.spawn(["no-such-program"])
        else:
            done = await run(target, "no-such-program")
            assert done.code == 127
            assert b"no-such-program" in done.stderr

    async def test_megabytes_of_any_bytes_pass_both_ways(self, target):
        data = random.Random(1).randbytes(5_000_000)
        done = await run(target, "cat", stdin=data)
        assert (done.code, hashlib.sha256(done.stdout).digest()) == (0, hashlib.sha256(data).digest())

    async def test_a_late_reader_gets_everything_in_small_reads(self, target):
        process = await target.spawn(["head", "-c", "3000000", "/dev/zero"])
        await asyncio.sleep(0.2)
        sizes = []
        while chunk := await process.stdout.read():
            sizes.append(len(chunk))
        assert (sum(sizes), (await finish(process)).code) == (3_000_000, 0)
        assert max(sizes) <= 65536

    async def test_a_cancelled_read_loses_nothing(self, target):
        process = await target.spawn(["cat"])
        received = b""
        for n in range(50):
            await process.write(b"%d," % n)
            reading = asyncio.ensure_future(process.stdout.read())
            await asyncio.sleep(n % 3 * 0.0005)
            reading.cancel()
            await asyncio.wait([reading])
            received += b"" if reading.cancelled() else reading.result()
        assert received + (await finish(process)).stdout == b"".join(b"%d," % n for n in range(50))

    async def test_input_to_an_ended_program_is_dropped(self, target, place):
        try:
            async with asyncio.timeout(60):
                assert await run(target, "true", stdin=bytes(5_000_000)) == (0, b"", b"")
        except TimeoutError:
            if "pod" in place.kind:
                pytest.xfail("now and then kubectl itself never ends here; hosts.md states the limit")
            raise

    async def test_closing_wakes_a_reader_and_ends_the_input(self, target):
        process = await target.spawn(["cat"])
        reading = asyncio.ensure_future(drain(process.stdout))
        await asyncio.sleep(0)
        await process.close()
        await process.close()
        await process.write(b"dropped")
        assert await reading == b""

    async def test_many_run_at_once(self, target):
        outcomes = await asyncio.gather(*(run(target, "echo", str(n)) for n in range(12)))
        assert outcomes == [(0, b"%d\n" % n, b"") for n in range(12)]

    async def test_cancelled_starts_leak_no_descriptor(self, target):
        await run(target, "true")
        before = len(os.listdir("/dev/fd"))
        for delay in (0, 0.001, 0.003, 0.01, 0.03):
            starting = asyncio.ensure_future(target.spawn(["cat"]))
            await asyncio.sleep(delay)
            starting.cancel()
            await asyncio.wait([starting])
            if not starting.cancelled():
                await starting.result().close()
        assert await run(target, "echo", "fine") == (0, b"fine\n", b"")
        assert len(os.listdir("/dev/fd")) <= before


class OnTerminal:
    async def test_a_terminal_has_its_size_and_one_stream(self, target):
        process = await target.spawn(["sh", "-c", "stty size; echo err >&2; exit 3"], terminal=SIZE)
        assert await drain(process.stdout) == b"31 97\r\nerr\r\n"
        assert await finish(process) == (3, b"", b"")

    async def test_arguments_reach_a_terminal_exactly(self, target):
        words = [*AWKWARD_WORDS, "x" * 20_000]
        process = await target.spawn(["sh", "-c", r'printf "%s\0" "$@" | md5sum', "sh", *words], terminal=SIZE)
        expected = hashlib.md5(b"".join(to_bytes(word) + b"\0" for word in words)).hexdigest()
        assert (await drain(process.stdout)).split()[0].decode() == expected
        await process.close()

    async def test_a_terminal_echoes_edits_and_interrupts(self, target):
        script = 'trap "exit 9" INT; echo ready; read -r line; echo "got $line."; while :; do sleep 0.1; done'
        process = await target.spawn(["sh", "-c", script], terminal=SIZE)
        await read_until(process.stdout, b"ready")
        await process.write(b"hix\x7f\r")
        assert b"hix" in await read_until(process.stdout, b"got hi.")
        await process.write(b"\x03")
        await drain(process.stdout)
        assert (await finish(process)).code == 9

    async def test_ctrl_p_reaches_a_terminal_at_once(self, target):
        script = "stty raw -echo; echo ready; head -c 1 | od -An -tx1"
        process = await target.spawn(["sh", "-c", script], terminal=SIZE)
        await read_until(process.stdout, b"ready")
        await process.write(b"\x10")
        assert (await drain(process.stdout)).split() == [b"10"]
        await process.close()


@pytest.mark.parametrize("place", CONTRACT_PLACES, indirect=True)
class TestEveryPlace(OnPipes, OnTerminal):
    pass


class TestSudo(OnPipes):
    @pytest.fixture
    def target(self, debian_container, client_home):
        program = debian_container.engine.program
        inside = DockerTarget(LocalTarget(), debian_container.name, program=program, user="withpass")
        return SudoTarget(inside, Secret(debian_container.password))
