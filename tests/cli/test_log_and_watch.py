import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from shellkeep.audit.log import AuditLog
from shellkeep.audit.segments import segment_path
from tests.viewer.sample import run, write_sample

ONE_COMMAND = """
import sys, typer
from shellkeep.cli.{name} import {name}
from shellkeep.errors import ShellkeepError
try:
    typer.run({name})
except ShellkeepError as error:
    sys.exit(str(error))
"""


@pytest.fixture
def log(tmp_path):
    with closing(AuditLog(tmp_path / "audit", max_bytes=200 << 20)) as log:
        yield log


@pytest.fixture
def start(tmp_path):
    def start(name, *args, stdout=subprocess.PIPE):
        env = {"HOME": str(tmp_path), "SHELLKEEP_STATE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", ONE_COMMAND.format(name=name), *args]
        processes.append(subprocess.Popen(command, env=env, stdout=stdout, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    processes = []
    yield start
    for process in processes:
        with process:
            process.kill()


def output_of(process):
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout, stderr


def test_log_prints_the_transcript_with_control_characters_spelt_out(start, log):
    write_sample(log)
    run(log, "echo é\x1b[2J\rsafe\x9b", stdout="\x1b]0;title\x07\n")
    text, _ = output_of(start("log"))
    for expected in ("$ cat .env", "refused: .env", "approved by dialog", "exit 22", "checkpoint c1", "still running"):
        assert expected in text
    assert r"echo é\x1b[2J\rsafe\x9b" in text
    assert text.replace("\n", "").isprintable()


def test_log_has_colour_on_a_terminal(start, log):
    run(log, "uptime")
    ours, theirs = pty.openpty()
    output_of(start("log", stdout=theirs))
    assert b"\x1b[1muptime" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_log_json_holds_only_whole_events_and_says_what_it_skipped(start, log):
    for command in ("one", "two"):
        run(log, command)
    with segment_path(log.folder, 1).open("a") as file:
        file.write('{"v":1,"ti')
    run(log, "three")
    text, notes = output_of(start("log", "--json", "--last", "2"))
    assert [event["command"] for event in map(json.loads, text.splitlines()) if "command" in event] == ["two", "three"]
    assert "Skipped 1 line" in notes


def test_log_follows_from_before_there_is_a_log_until_interrupted(start, log):
    process = start("log", "--follow")
    assert "Nothing has been logged" in process.stderr.readline()
    run(log, "sleep 100", code=None)
    assert any("$ sleep 100" in line for line in process.stdout)
    log.close()
    assert any("interrupted" in line for line in process.stdout)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]


def test_log_ends_quietly_when_its_reader_leaves(start, log):
    for _ in range(3000):
        run(log, "uptime")
    process = start("log")
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)


def test_log_fails_when_the_log_cannot_be_read(start, log):
    log.folder.touch()
    process = start("log")
    assert "Not a directory" in process.communicate()[1]
    assert process.returncode != 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_watch_prints_a_working_address_and_stops_cleanly(start, stop):
    process = start("watch")
    url = urlsplit(process.stdout.readline().strip())
    with closing(HTTPConnection(url.netloc)) as connection:
        connection.request("GET", url.path + "events")
        assert connection.getresponse().status == 200
        process.send_signal(stop)
        stdout, stderr = output_of(process)
    assert (stdout, stderr.count("\n")) == ("", 1)
