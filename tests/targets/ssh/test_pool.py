"""Many channels, and links that fail."""

import asyncio

import pytest

from shellkeep.errors import TargetError
from shellkeep.targets.base import drain
from shellkeep.targets.ssh import dial as ssh_dial
from shellkeep.targets.ssh import pool as ssh_pool
from tests.targets.running import eventually, finish, read_until, run, sh


async def hold(target, count):
    return await asyncio.gather(*(target.spawn(["cat"]) for _ in range(count)))


async def assert_all_echo(processes):
    outcomes = await asyncio.gather(*(finish(process, b"%d" % n) for n, process in enumerate(processes)))
    assert outcomes == [(0, b"%d" % n, b"") for n in range(len(processes))]


async def test_calls_in_turn_share_one_connection(connect, sshd, proxy):
    target = connect(sshd, port=proxy.port)
    for _ in range(30):
        await run(target, "true")
    assert proxy.accepted == 1


async def test_hundreds_of_channels_stay_open_and_one_more_gets_through(connect, new_sshd):
    server = new_sshd()
    target = connect(server)
    processes = await hold(target, 200)
    assert await run(target, "echo", "kill") == (0, b"kill\n", b"")
    await assert_all_echo(processes)
    assert server.connections == 21
    assert "MaxStartups" not in server.log.read_text()


@pytest.mark.parametrize("options", [{"MaxSessions": 1}, {"MaxSessions": 3, "MaxStartups": 1}], ids=str)
async def test_lower_limits_are_found_out(connect, new_sshd, options):
    await assert_all_echo(await hold(connect(new_sshd(**options)), 14))


async def test_many_targets_do_not_flood_one_sshd(connect, new_sshd):
    server = new_sshd()
    outcomes = await asyncio.gather(*(run(connect(server), "true") for _ in range(24)))
    assert set(outcomes) == {(0, b"", b"")}
    assert "MaxStartups" not in server.log.read_text()


async def test_a_host_that_allows_no_session_says_so(connect, new_sshd):
    with pytest.raises(TargetError, match="MaxSessions"):
        await run(connect(new_sshd(MaxSessions=0)), "true")


async def test_programs_that_outlive_their_channels_block_nothing(connect, new_sshd):
    target = connect(new_sshd(MaxSessions=2))
    for _ in range(5):
        process = await target.spawn(["sh", "-c", "echo up; exec sleep 3"])
        await read_until(process.stdout, b"up")
        await process.close()
    assert (await run(target, "true")).code == 0


async def test_surplus_connections_close_when_idle(connect, sshd, proxy, monkeypatch):
    monkeypatch.setattr(ssh_pool, "IDLE_SECS", 0.05)
    target = connect(sshd, port=proxy.port)
    await assert_all_echo(await hold(target, 30))
    await eventually(lambda: proxy.open_links == 1)
    await run(target, "true")
    assert proxy.accepted == 3


async def test_a_channel_that_is_not_read_holds_back_its_program_alone(connect, sshd, tmp_path):
    target, done = connect(sshd), tmp_path / "done"
    process = await target.spawn(["sh", "-c", 'head -c 8000000 /dev/zero; touch "$0"', str(done)])
    await asyncio.sleep(0.3)
    assert await run(target, "echo", "hi") == (0, b"hi\n", b"")
    assert not done.exists()
    assert len((await finish(process)).stdout) == 8_000_000


async def test_a_slow_reader_keeps_the_program_only_a_little_ahead(connect, sshd, tmp_path):
    sent = tmp_path / "sent"
    process = await connect(sshd).spawn(["sh", "-c", 'head -c 100000000 /dev/zero | tee "$0"', str(sent)])
    received = 0
    while received < 20_000_000:
        received += len(await process.stdout.read())
        await asyncio.sleep(0.001)
    assert sent.stat().st_size - received < 4_000_000
    await process.close()


async def test_a_cut_link_has_no_outcome_and_nothing_is_rerun(connect, sshd, proxy, tmp_path):
    target, runs = connect(sshd, port=proxy.port), tmp_path / "runs"
    process = await target.spawn(["sh", "-c", 'echo run >>"$0"; echo up; cat', str(runs)])
    await read_until(process.stdout, b"up\n")
    proxy.cut()
    assert await run(target, "echo", "again") == (0, b"again\n", b"")
    assert await finish(process, b"dropped") == (None, b"", b"")
    assert runs.read_text() == "run\n"


async def test_an_exit_code_never_vouches_for_part_of_the_output(connect, sshd, proxy):
    script = "head -c 8000000 /dev/zero & exit 0"
    process = await connect(sshd, port=proxy.port).spawn(["sh", "-c", script])
    assert await process.wait() == 0
    proxy.cut()
    done = await finish(process)
    assert len(done.stdout) < 8_000_000
    assert done.code is None


async def test_a_frozen_link_is_noticed_by_readers_and_writers(connect, sshd, proxy, monkeypatch):
    monkeypatch.setattr(ssh_dial, "KEEPALIVE_SECS", 0.2)
    target = connect(sshd, port=proxy.port)
    process = await target.spawn(["cat"])
    proxy.freeze()
    assert await finish(process, bytes(20_000_000)) == (None, b"", b"")
    proxy.thaw()
    assert (await run(target, "true")).code == 0


async def test_a_quiet_link_is_kept(connect, sshd, monkeypatch):
    monkeypatch.setattr(ssh_dial, "KEEPALIVE_SECS", 0.2)
    assert await sh(connect(sshd), "sleep 1.2; echo done") == (0, b"done\n", b"")


async def test_a_restarted_host_is_reached_again(connect, new_sshd):
    server = new_sshd()
    target = connect(server)
    await assert_all_echo(await hold(target, 25))
    server.stop()
    with pytest.raises(TargetError, match="refused"):
        await run(target, "true")
    server.start()
    assert (await run(target, "true")).code == 0


async def test_closing_ends_channels_dials_and_later_calls(connect, sshd, proxy):
    target = connect(sshd, port=proxy.port)
    processes = await hold(target, 10)
    proxy.freeze()
    starting = asyncio.ensure_future(target.spawn(["true"]))
    await eventually(lambda: proxy.accepted == 2)
    await target.close()
    for attempt in (starting, target.spawn(["true"])):
        with pytest.raises(TargetError, match="closed"):
            await attempt
    assert (await drain(processes[0].stdout), await processes[0].wait()) == (b"", None)
    proxy.thaw()
    await eventually(lambda: proxy.open_links == 0)


async def test_a_spare_channel_runs_nothing_until_it_is_used_and_is_not_asked_for_twice_in_vain(connect, new_sshd):
    roomy, narrow = new_sshd(), new_sshd(MaxSessions=1)
    for server in (roomy, narrow):
        target = connect(server)
        for number in range(4):
            assert (await run(target, "echo", str(number))).stdout == b"%d\n" % number
        await target.close()
        assert server.log.read_text().count("Starting session") == 4
    assert roomy.log.read_text().count("Accepted publickey") == 1
    assert narrow.log.read_text().count("no more sessions") <= 2 * narrow.log.read_text().count("Accepted publickey")
