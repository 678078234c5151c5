import base64
import os

import pytest

from shellkeep.shell.jobs.reader import DROPPED
from tests.shell.launching import eventually, made_up_token, only

pytestmark = only("local")


class Feed:
    """A job that prints exactly what the test gives it."""

    def __init__(self, bench, place):
        self.bench, self.place, self.size, self.fifo = bench, place, 0, None

    async def start(self, prelude="", **options):
        self.place.sh("mkfifo feed")
        self.job = await self.bench.start("cat feed", prelude, **options)
        self.fifo = open(f"{self.place.folder}/feed", "wb", buffering=0)  # noqa: SIM115
        return self

    async def say(self, data):
        self.size += self.fifo.write(data.encode() if isinstance(data, str) else data)
        log = await self.bench.record(self.job) + "/log.0"
        await eventually(lambda: os.path.getsize(log) == self.size)

    async def poll_after(self, data):
        await self.say(data)
        return (await self.bench.poll(self.job)).text

    async def end(self):
        self.fifo.close()
        return (await self.bench.wait(self.job)).text


@pytest.fixture
def feed(bench, place):
    feed = Feed(bench, place)
    yield feed
    if feed.fifo:
        feed.fifo.close()


async def test_each_part_is_shown_once_even_without_a_newline_and_offset_reads_again(bench, feed):
    await feed.start()
    parts = [b"one\ntw", b"o", b"", b" \x1b[3", b"1mred \xc3", b"\xa9\n", b"10%", b"\r20%"]
    assert [await feed.poll_after(part) for part in parts] == ["one\ntw", "o", "", " ", "red ", "é\n", "10%", "20%"]
    assert (await bench.poll(feed.job, offset=4)).text == "two red é\n20%"
    assert (await bench.poll(feed.job, offset=10**30)).text == ""
    assert await feed.end() == ""


async def test_a_pattern_matches_unshown_and_unfinished_output_but_not_what_was_shown(bench, feed):
    await feed.start()
    await feed.say("ready\nListen")
    assert (await bench.wait(feed.job, pattern="^ready$")).reason == "matched"
    assert (await bench.wait(feed.job, pattern="ready|Listen", timeout=0.05)).reason == "timeout"
    await feed.say("ing on \x1b[1m80")
    report = await bench.wait(feed.job, pattern=r"Listening on \d+")
    assert (report.reason, report.text) == ("matched", "ing on 80")


async def test_a_secret_split_between_polls_stays_hidden(bench, feed):
    token, value = made_up_token(), "plum-" + os.urandom(6).hex()
    bench.redactor.add([value])
    await feed.start()
    parts = [f"a {token[:15]}", f"{token[15:]} b {value[:8]}", f"{value[8:]} c\n"]
    text = "".join([await feed.poll_after(part) for part in parts])
    assert text.count("[REDACTED:") == 2
    assert not any(piece in text for piece in (token[4:10], token[-6:], value[:5], value[-6:]))
    assert token[-6:] not in (await bench.poll(feed.job, offset=20)).text
    assert (await bench.wait(feed.job, pattern=value[:7], offset=0, timeout=0)).reason == "timeout"


async def test_text_held_back_as_a_possible_secret_is_shown_once_at_the_end(bench, feed):
    bench.redactor.add(["plum-and-pear"])
    await feed.start()
    assert await feed.poll_after("a plum") == "a "
    assert await feed.end() == "plum"
    assert (await bench.poll(feed.job)).text == ""


async def test_a_key_split_between_polls_stays_hidden(feed):
    body = [base64.b64encode(os.urandom(48)).decode() + "\n" for _ in range(4)]
    await feed.start()
    await feed.poll_after("-----BEGIN " + "PRIVATE KEY-----\n" + body[0])
    assert body[2][:20] not in await feed.poll_after("".join(body[1:]))


async def test_secret_variables_stay_masked_for_a_later_server_that_has_the_key(bench):
    value = "plum-" + os.urandom(6).hex()
    job = await bench.start("echo $MY_SECRET", f"MY_SECRET={value}", secret_names=["MY_SECRET", "UNSET", "not a name"])
    bench.restart()
    assert (await bench.wait(job)).text == "[REDACTED:secret]\n"
    bench.restart(key="another.key")
    assert "lacks the key" in (await bench.poll(job)).note


@pytest.mark.parametrize("line", ["$i TOKEN", "TOKEN"])
async def test_the_log_keeps_the_newest_and_its_cut_reveals_no_secret(bench, place, line):
    token = made_up_token()
    bench.restart(max_log_bytes=200_000)
    line = line.replace("TOKEN", token)
    job = await bench.start(f"for i in $(seq 30000); do echo {line}; done | cat; echo last")
    await eventually(lambda: os.path.exists(f"{place.folder}-data/jobs/{job}/state.done.0"))
    report = await bench.poll(job)
    assert report.text.startswith(DROPPED.decode())
    assert report.text.endswith("]\nlast\n")
    assert report.text.split("\n")[1].endswith("]")
    assert token[-4:] not in report.text
    assert 100_000 < int(place.sh(f"cat {await bench.record(job)}/log.* | wc -c")) <= 200_000


async def test_long_output_is_cut_in_the_reply_and_whole_in_the_store(bench):
    report = await bench.run("seq 1000000")
    assert len(report.text) <= 8000
    assert report.text.endswith("999999\n1000000\n")
    page = await bench.store.read(report.output_id, offset=654321, limit=1)
    assert page.lines_total == 1000000
    assert page.result.count("654321") >= 2
