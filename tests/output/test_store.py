import asyncio
import os
import re
import stat
import subprocess
import sys
import tracemalloc

import pytest

from shellkeep.errors import InvalidRequest
from shellkeep.output.budget import REPLY_CHARS
from shellkeep.output.capture import Capture
from shellkeep.output.redact import Redactor
from shellkeep.output.store import MAX_OUTPUTS, OutputStore
from tests.output.samples import TOKEN, accounted_for, feed, run, seq


@pytest.fixture
def small_store(tmp_path):
    store = OutputStore(tmp_path / "small", 1 << 20)
    yield store
    store.close()


def numbered(result):
    return [(int(number), text) for number, text in re.findall(r"(?m)^(\d+): (.*)$", result)]


async def test_following_the_pages_gives_every_line_once(small_store):
    output_id, offset, lines = run(small_store, seq(12_000)).output_id, 1, []
    while offset:
        page = await small_store.read(output_id, offset=offset)
        assert len(page.result) <= REPLY_CHARS and page.lines_total == 12_000
        lines += numbered(page.result)
        offset = (more := re.search(r"offset=(\d+)", page.result)) and int(more[1])
    assert lines == [(number, str(number)) for number in range(1, 12_001)]


async def test_any_line_can_be_reached_across_pages_of_the_store(small_store):
    output_id = run(small_store, seq(3000)).output_id
    for offset in (*range(1035, 1048), 3000):
        assert numbered((await small_store.read(output_id, offset=offset, limit=1)).result) == [(offset, str(offset))]
    assert "last line is 3000" in (await small_store.read(output_id, offset=3001)).result


async def test_a_search_covers_both_streams_with_their_own_numbers(store):
    output_id = run(store, seq(300_000), f"a\n250000 {TOKEN}\n").output_id
    page = await store.read(output_id, grep="^250000", context=1)
    assert page.result == (
        "[stdout]\n249999: 249999\n250000: 250000\n250001: 250001\n[stderr]\n1: a\n2: 250000 [REDACTED:github]\n"
    )
    assert await store.read(output_id, stream="stderr", grep=TOKEN) == ("[No line matches.]\n", 2)
    assert 'stream="stderr"' in (await store.read(output_id)).result


@pytest.mark.parametrize("before", [0, 5000, (1 << 20) - 5, 2_500_000])
async def test_a_very_long_line_is_searchable_and_shows_the_match(store, before):
    output_id = run(store, "a\n<" + "x" * before + "needle" + "x" * 1_500_000 + ">\nb\n").output_id
    line = re.match(r"1: a\n2: (.*needlex+.*)\n3: b\n", (await store.read(output_id, grep="needle", context=1)).result)
    assert accounted_for(line[1]) == before + 1_500_008
    assert numbered((await store.read(output_id, grep="^x|x$")).result) == []
    line = re.match(r"2: (<.*x>)\n3: b\n", (await store.read(output_id, offset=2)).result)
    assert accounted_for(line[1]) == before + 1_500_008


async def test_a_pattern_that_would_backtrack_for_ever_ends_and_lets_the_loop_run(store):
    output_id = run(store, ("a" * 5000 + "!\n") * 1000).output_id
    search, turns = asyncio.ensure_future(store.read(output_id, grep="^(a+)+$")), 0
    while not search.done():
        await asyncio.sleep(0)
        turns += 1
    assert search.result().result == "[No line matches.]\n" and turns > 5


async def test_output_past_the_cap_loses_its_middle_and_says_so(small_store):
    earlier = run(small_store, seq(5000))
    reply = run(small_store, seq(300_000) + "error: lost\n" + seq(600_000, 300_002))
    assert "300001: error: lost" in reply.stdout and "dropped" in reply.note
    first, last = map(int, re.search(r"lines (\d+)-(\d+)", reply.note).groups())
    page = await small_store.read(reply.output_id, offset=first - 2, limit=6)
    lines = [line for line in numbered(page.result) if line[0] not in (first, last)]
    assert [number for number, _ in lines[:4]] == [first - 2, first - 1, last + 1, last + 2]
    assert all(str(number) == text for number, text in lines)
    assert page.lines_total == 600_000 and "dropped" in page.result
    assert numbered((await small_store.read(reply.output_id, grep="^(1|600000)$")).result) == [
        (1, "1"),
        (600_000, "600000"),
    ]
    assert (await small_store.read(earlier.output_id)).lines_total == 5000


async def test_old_outputs_make_room_and_the_file_stays_private_and_capped(small_store, tmp_path):
    ids = [run(small_store, seq(50_000)).output_id for _ in range(8)]
    with pytest.raises(InvalidRequest, match="dropped to make room"):
        await small_store.read(ids[0])
    assert numbered((await small_store.read(ids[-2], offset=25_000, limit=1)).result) == [(25_000, "25000")]
    file = os.fstat(small_store._descriptor())
    assert file.st_size <= 1 << 20 and stat.S_IMODE(file.st_mode) == 0o600
    assert stat.S_IMODE((tmp_path / "small").stat().st_mode) == 0o700
    assert not list((tmp_path / "small").iterdir())  # so nothing is left, however the server ends


async def test_floods_at_once_never_read_each_others_pages(small_store):
    captures = {letter: Capture(small_store, Redactor()) for letter in "abcd"}
    for _ in range(20):
        for letter, capture in captures.items():
            feed(capture, (letter * 99 + "\n") * 400)
    for letter, capture in captures.items():
        output_id = capture.finish().output_id
        assert numbered((await small_store.read(output_id, grep=f"[^{letter}[…\\]]")).result) == []
        assert numbered((await small_store.read(output_id, offset=8000)).result) == [(8000, letter * 99)]


async def test_many_outputs_share_one_descriptor(store):
    before = len(os.listdir("/dev/fd"))
    ids = [run(store, "a\nb\n", keep={"mode": "head", "n": 1}).output_id for _ in range(MAX_OUTPUTS + 1)]
    assert len(os.listdir("/dev/fd")) <= before + 1
    assert (await store.read(ids[-1])).result == "1: a\n2: b\n"
    store.close()
    assert len(os.listdir("/dev/fd")) <= before


@pytest.mark.parametrize("bad", [{"offset": 0}, {"limit": 0}, {"context": -1}, {"grep": "["}, {"stream": "both"}])
async def test_a_bad_argument_is_refused(store, bad):
    with pytest.raises(InvalidRequest):
        await store.read(run(store, seq(5000)).output_id, **bad)


FULL_DISK = """
import asyncio, pathlib, resource, sys
from shellkeep.output.store import OutputStore
from tests.output.samples import run, seq
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
store = OutputStore(pathlib.Path(sys.argv[1]), 64 << 20)
reply = run(store, seq(100_000) + "error: late\\n" + seq(5000))
print(reply.stdout, reply.note, asyncio.run(store.read(reply.output_id, limit=1)).result)
"""


def test_a_disk_that_takes_no_more_costs_only_the_stored_copy(tmp_path, pytestconfig):
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path]
    shown = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=True).stdout
    assert "100001: error: late" in shown and " 1: 1\n" in shown
    assert len(re.findall(r"lines \d+-\d+ were dropped.*could not be written \(File too large\)", shown)) == 2


def test_a_folder_that_cannot_be_made_does_not_fail_the_command(tmp_path):
    (tmp_path / "file").touch()
    reply = run(OutputStore(tmp_path / "file" / "output", 1 << 20), seq(5000))
    assert reply.stdout.endswith("\n5000\n") and "lines 1-5000" in reply.note


@pytest.mark.parametrize("chunk", [b"x" * 65536, b"a line\n" * 9000], ids=["one line", "lines"])
@pytest.mark.parametrize(
    "budget", [{}, {"grep": {"pattern": "z", "context": 2}}, {"keep": {"mode": "tail", "n": 10**9}}]
)
def test_a_flood_is_not_held_in_memory(small_store, chunk, budget):
    flood = chunk * 200
    run(small_store, chunk, **budget)
    tracemalloc.start()
    try:
        run(small_store, flood, **budget)
        assert tracemalloc.get_traced_memory()[1] < len(flood) / 5
    finally:
        tracemalloc.stop()
