import asyncio
import json
import os
import resource
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from shellkeep.audit.log import FLUSH_SECS, TEXT_CHARS, AuditLog
from shellkeep.audit.presence import live_servers
from shellkeep.audit.reader import Tail, parse
from shellkeep.audit.segments import segment_path, segment_sizes
from shellkeep.errors import ShellkeepError
from shellkeep.reserve import Reserve


@pytest.fixture
def log(tmp_path):
    with closing(AuditLog(tmp_path / "state" / "audit", max_bytes=200 << 20)) as log:
        yield log


def events(folder):
    """Strictly: every line of every file must be JSON."""
    return [json.loads(line) for path in sorted(folder.glob("*.jsonl")) for line in path.read_text().splitlines()]


def kinds(folder):
    return [event["event"] for event in events(folder)]


def echo(log, command="echo hi"):
    record = log.call("session_exec", str, host="local", command=command)
    record.verdict("read", [])
    record.started(False)
    record.output("stdout", "hi\n")
    record.finished(0)


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_start_is_written_before_the_command_runs(log):
    record = log.call("server_run", str, host="web1", container=None, command="touch x")
    record.verdict("change", ["touch writes"])
    record.approved("dialog")
    record.started(True)
    call, verdict, approved, started = events(log.folder)
    del call["time"]
    assert call == {
        "v": 1, "server": log.server, "event": "call", "call": 1, "tool": "server_run", "host": "web1",
        "command": "touch x",
    }  # fmt: skip
    assert (verdict["reasons"], approved["by"], started["event"]) == (["touch writes"], "dialog", "started")


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/io"), reason="needs Linux's I/O counters")
def test_a_plain_read_costs_two_writes(log):
    def writes():
        with open("/proc/thread-self/io") as counters:
            return next(int(line.split()[1]) for line in counters if line.startswith("syscw"))

    log.folder.parent.mkdir()
    Reserve(log.folder.parent).refill()
    before = writes()
    echo(log)
    assert writes() - before == 2
    assert kinds(log.folder) == ["call", "verdict", "started", "output", "finished"]


async def test_a_call_that_hangs_before_it_starts_is_still_recorded(log):
    log.call("server_run", str, command="uptime")
    await asyncio.sleep(FLUSH_SECS * 2)
    assert kinds(log.folder) == ["call"]


def test_everything_is_private(log):
    echo(log)
    paths = [log.folder.parent, *log.folder.parent.rglob("*")]
    assert {"audit-000001.jsonl", "running", "reserve"} < {path.name for path in paths}
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_a_disabled_log_touches_nothing_and_stops_nothing(tmp_path):
    with closing(AuditLog(tmp_path / "audit", max_bytes=1 << 20, enabled=False)) as log:
        echo(log)
        log.call("server_run", str).started(True)
        log.session_opened("s1", "local", None, "/")
    assert list(tmp_path.iterdir()) == []


def test_every_supplied_string_is_redacted(log):
    def redact(text):
        return text.replace("hunter2", "[REDACTED:password]")

    where = dict.fromkeys(["host", "container", "user", "folder", "session", "command"], "hunter2")
    record = log.call("server_run", redact, **where)
    record.locate(**where)
    record.verdict("change", ["hunter2"])
    record.checkpoint("hunter2", "hunter2")
    for write in (record.previewed, record.approved, record.refused, record.diff, record.job, record.failed):
        write("hunter2")
    record.finished(summary="hunter2")
    log.session_opened("s1", "hunter2", "hunter2", "hunter2", redact)
    log.session_closed("s1", "hunter2", redact)
    text = segment_path(log.folder, 1).read_text()
    assert (text.count("hunter2"), text.count("[REDACTED:password]")) == (0, 26)


def test_a_secret_at_the_cut_is_redacted_before_it_is_cut(log):
    command = "a" * (TEXT_CHARS // 2 - 4) + "hunter2" + "b" * 1_000_000 + "the end"
    log.call("server_run", lambda text: text.replace("hunter2", "*******"), command=command).started(True)
    logged = events(log.folder)[0]["command"]
    assert "hunt" not in logged
    assert "characters left out" in logged
    assert logged.endswith("the end")
    assert len(logged) < TEXT_CHARS + 100


def test_odd_characters_stay_on_one_line_and_lose_their_surrogates(log):
    echo(log, 'é\n"\\\u2028\x00\ud800\udcff😀')
    assert events(log.folder)[0]["command"] == 'é\n"\\\u2028\x00??😀'


async def test_output_streams_while_the_command_runs(log):
    record = log.call("server_run", str)
    record.started(False)
    for stream, text in [("stdout", "a"), ("stdout", "b\n"), ("stderr", "c\n")]:
        record.output(stream, text)
    await asyncio.sleep(FLUSH_SECS * 2)
    assert [(event["stream"], event["text"]) for event in events(log.folder)[2:]] == [
        ("stdout", "ab\n"),
        ("stderr", "c\n"),
    ]


async def test_a_flood_cannot_wash_out_history(tmp_path):
    with closing(AuditLog(tmp_path, max_bytes=1 << 20)) as log:
        echo(log, "the first command")
        record = log.call("server_run", str, command="yes")
        record.started(False)
        for _ in range(6):
            for _ in range(100):
                record.output("stdout", "y\n" * 500_000)
            await asyncio.sleep(FLUSH_SECS)
        record.output("stdout", "the end\n")
        record.finished(0)
    logged = events(tmp_path)
    output = [event for event in logged if event["event"] == "output" and event["call"] == 2]
    assert logged[0]["command"] == "the first command"
    assert sum(segment_sizes(tmp_path).values()) < 40_000
    assert kinds(tmp_path).count("output_capped") == 1
    assert output[-1]["text"].endswith("y\nthe end\n")
    assert sum(len(event["text"]) + event.get("skipped", 0) for event in output) == 600_000_008


def test_a_change_does_not_start_on_a_full_disk_but_a_read_does(log):
    log.folder.mkdir(parents=True)
    if not os.path.exists("/dev/full"):
        pytest.skip("needs /dev/full")
    segment_path(log.folder, 1).symlink_to("/dev/full")
    echo(log)
    log.session_opened("s1", "local", None, "/")
    change = log.call("server_run", str, command="touch x")
    with pytest.raises(ShellkeepError, match=r"Nothing ran.*No space left on device"):
        change.started(True)
    segment_path(log.folder, 1).unlink()
    change.failed("not audited")
    assert kinds(log.folder) == ["call", "failed"]


def test_a_write_cut_short_costs_no_later_line(log):
    echo(log)
    with files_limited_to(segment_sizes(log.folder)[1] + 30), pytest.raises(ShellkeepError):
        log.call("server_run", str, command="touch x").started(True)
    echo(log, "afterwards")
    read = list(parse(Tail(log.folder).read()))
    assert read.count(None) == 1
    assert [event["command"] for event in read if event and "command" in event] == ["echo hi", "afterwards"]


async def test_output_that_could_not_be_written_is_marked(log):
    record = log.call("server_run", str)
    record.started(False)
    with files_limited_to(segment_sizes(log.folder)[1]):
        record.output("stdout", "lost\n")
        await asyncio.sleep(FLUSH_SECS * 2)
    record.finished(0)
    assert kinds(log.folder) == ["call", "started", "output_lost", "finished"]


def test_a_file_in_the_folders_place_is_explained(tmp_path):
    (tmp_path / "audit").touch()
    with closing(AuditLog(tmp_path / "audit", max_bytes=1 << 20)) as log:
        echo(log)
        with pytest.raises(ShellkeepError, match="writable folder"):
            log.call("server_run", str).started(True)


def test_another_servers_torn_line_is_ended_first(log):
    echo(log)
    with segment_path(log.folder, 1).open("a") as file:
        file.write('{"v":1,"time":"20')
    echo(log, "afterwards")
    lines = segment_path(log.folder, 1).read_text().splitlines()
    assert lines[5] == '{"v":1,"time":"20'
    assert json.loads(lines[6])["command"] == "afterwards"


def test_a_deleted_log_is_made_again(log):
    echo(log)
    shutil.rmtree(log.folder)
    echo(log, "afterwards")
    assert events(log.folder)[0]["command"] == "afterwards"
    assert live_servers(log.folder) == {log.server}


def test_the_oldest_files_go_and_the_rest_has_no_holes(tmp_path):
    with closing(AuditLog(tmp_path, max_bytes=80_000)) as log:
        for _ in range(1000):
            echo(log)
    finished = [event["call"] for event in events(tmp_path) if event["event"] == "finished"]
    assert finished == list(range(finished[0], 1001))
    assert 60_000 < sum(segment_sizes(tmp_path).values()) < 88_000


WRITER = """
import sys, pathlib
from shellkeep.audit.log import AuditLog
log = AuditLog(pathlib.Path(sys.argv[1]), max_bytes=int(sys.argv[2]))
log.call("ready", str).started(True)
print(log.server, flush=True)
sys.stdin.readline()
for _ in range(1500):
    log.call("server_run", str, command="x" * 3000).started(True)
"""


def writer(folder, max_bytes):
    command = [sys.executable, "-c", WRITER, str(folder), str(max_bytes)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_servers_that_write_and_rotate_at_once_lose_and_mix_nothing(tmp_path):
    servers = {}
    for process in [writer(tmp_path, 32 << 20) for _ in range(4)]:
        servers[process.stdout.readline().strip()] = process
    for process in servers.values():
        process.stdin.close()
    tail, followed = Tail(tmp_path), []
    while True:
        lines, alive = tail.poll()
        followed += parse(lines)
        if not lines and not alive:
            break
    for server, process in servers.items():
        with process:
            assert process.wait() == 0
        calls = [event["call"] for event in followed if event["server"] == server and event["event"] == "call"]
        assert calls == list(range(1, 1502))
    assert len(segment_sizes(tmp_path)) >= 4
    assert len(events(tmp_path)) == len(followed)


def test_a_killed_server_is_known_to_be_dead_and_its_mark_is_swept(log):
    with writer(log.folder, 1 << 20) as process:
        server = process.stdout.readline().strip()
        assert live_servers(log.folder) == {server}
        process.kill()
    assert live_servers(log.folder) == set()
    os.utime(log.folder / "running" / server, (0, 0))
    echo(log)
    assert os.listdir(log.folder / "running") == [log.server]


def test_closing_writes_what_is_held(log):
    record = log.call("server_run", str)
    record.started(False)
    record.output("stdout", "last words")
    log.close()
    record.failed("the server stopped")
    assert kinds(log.folder) == ["call", "started", "output", "failed"]
    assert live_servers(log.folder) == set()
