from contextlib import closing

import pytest

from shellkeep.audit.log import AuditLog
from shellkeep.audit.reader import Tail, before_last, parse
from shellkeep.audit.segments import segment_path

LINE = b'{"v":1,"event":"call"}\n'


def drain(tail):
    return b"".join(iter(tail.read, b""))


def test_a_line_is_held_back_until_it_is_whole(tmp_path):
    tail = Tail(tmp_path)
    segment_path(tmp_path, 1).write_bytes(LINE + LINE[:9])
    assert drain(tail) == LINE
    segment_path(tmp_path, 1).write_bytes(LINE * 2)
    assert drain(tail) == LINE


def test_a_late_write_to_an_older_file_is_not_missed(tmp_path):
    tail = Tail(tmp_path)
    for number in (1, 2):
        segment_path(tmp_path, number).write_bytes(LINE)
    drain(tail)
    segment_path(tmp_path, 1).write_bytes(LINE + b"late\n")
    assert drain(tail) == b"late\n"


def test_an_emptied_file_is_read_from_its_start(tmp_path):
    tail = Tail(tmp_path)
    segment_path(tmp_path, 1).write_bytes(LINE * 3)
    drain(tail)
    segment_path(tmp_path, 1).write_bytes(LINE)
    assert drain(tail) == LINE


def test_megabytes_without_a_line_end_hide_nothing_after_them(tmp_path):
    segment_path(tmp_path, 1).write_bytes(LINE + bytes(3_000_000) + b"\n" + LINE)
    for position in (None, before_last(tmp_path, 2)):
        assert sum(map(bool, parse(drain(Tail(tmp_path, position))))) == 2


@pytest.mark.parametrize("damage", [b"{", b"[]", b"\xff\x00", b'{"v":2,"event":"call"}', b'{"v":1}', b"[" * 100_000])
def test_a_damaged_line_is_reported_and_passed_over(damage):
    assert [bool(event) for event in parse(damage + b"\n" + LINE)] == [False, True]


def test_a_line_glued_to_a_torn_one_is_recovered():
    assert list(parse(LINE[:12] + LINE)) == [None, {"v": 1, "event": "call"}]


def test_the_last_calls_are_found_across_files(tmp_path):
    with closing(AuditLog(tmp_path, max_bytes=12 << 20)) as log:
        for _ in range(1000):
            log.call("server_run", str, command='"event":"call"' * 200).finished(0)
    for calls in (0, 1, 2, 300, 431, 999, 1000, 5000):
        events = list(parse(drain(Tail(tmp_path, before_last(tmp_path, calls)))))
        assert [event["call"] for event in events[::2]] == list(range(max(1, 1001 - calls), 1001))
    assert 0 < len(drain(Tail(tmp_path, before_last(tmp_path, 1000, max_bytes=1)))) <= 1 << 20
