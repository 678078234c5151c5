import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from shellkeep.errors import InvalidRequest
from shellkeep.output.budget import MAX_CHARS, REPLY_CHARS, Budget
from shellkeep.output.capture import Capture, Rendered
from shellkeep.output.redact import Redactor
from tests.output.samples import TOKEN, accounted_for, feed, made_up, run, seq


def test_small_output_is_exact_and_touches_no_file(store, tmp_path):
    assert run(store, "  a\n\n", "b") == Rendered("  a\n\n", "b")
    assert run(store, "é" * REPLY_CHARS) == Rendered("é" * REPLY_CHARS, "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", [seq(50_000), "x" * 300_000, "😀" * 20_000, "x" * 8001], ids=len)
@pytest.mark.parametrize("stderr", ["", "short\n", seq(9000)], ids=len)
def test_both_streams_share_one_reply(store, text, stderr):
    reply = run(store, text, stderr)
    assert REPLY_CHARS - 300 < len(reply.stdout) + len(reply.stderr) <= REPLY_CHARS
    assert reply.truncated and reply.output_id and " cut " in reply.stdout
    for shown, whole in ((reply.stdout, text), (reply.stderr, stderr)):
        assert shown.startswith(whole[:500]) and shown.endswith(whole[-500:])


def test_the_marker_names_exactly_the_missing_lines(store):
    reply = run(store, seq(50_000))
    head, first, last, tail = re.fullmatch(r"(?s)(.*)\[… lines (\d+)-(\d+) cut …\]\n(.*)", reply.stdout).groups()
    assert (head, tail) == (seq(int(first) - 1), seq(50_000, int(last) + 1))
    assert (reply.lines_seen, reply.lines_kept) == (50_000, (head + tail).count("\n"))


def test_a_long_first_line_does_not_hide_the_last(store):
    assert run(store, "0" * 200_000 + "\nBUILD FAILED\n").stdout.endswith("0\nBUILD FAILED\n")


NOISE = [
    "{n}",
    "module {name}: 0 errors, 0 failed",
    "src/{name}.c:{n}: warning: cannot inline, error prone",
    "compiling src/{name}/error.c -Werror",
    "test_error_{name} ... ok",
    "errors=0 error: 0, unit={name}",
]


def noisy(noise, count):
    return "".join(noise.format(n=n, name=made_up(6, "ghijklmnop", n % 500)) + "\n" for n in range(count))


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize(
    "error",
    ["src/io.c:88: error: bad index", "KeyError: 0", "npm ERR! code 1", "--- FAIL: TestX", "db: Connection refused"],
)
def test_the_one_error_is_shown_with_its_number(store, noise, error):
    text = noisy(noise, 2000)
    reply = run(store, text + error + "\n" + text)
    assert f"except: …]\n2001: {error}\n[…]\n" in reply.stdout


@pytest.mark.parametrize("noise", ["ERROR retry {n} of job", "lookup of {name} failed", "{name}: 0 failed"])
def test_a_flood_of_lesser_or_repeated_errors_does_not_crowd_out_another(store, noise):
    text = noisy(noise, 10_000)
    assert "\n10001: ERROR disk is gone\n" in run(store, text + "ERROR disk is gone\n" + text).stdout


def test_errors_that_differ_only_in_numbers_are_all_shown(store):
    reply = run(store, "".join(seq(5000) + f"ERROR item {n}\n" for n in range(5)) + seq(5000))
    assert all(f"\n{5001 * (n + 1)}: ERROR item {n}\n" in reply.stdout for n in range(5))


def test_an_error_keeps_its_number_after_masks_and_inside_a_long_line(store):
    text = f"{TOKEN}\n{seq(300)}" * 30 + "x" * 100_000 + " error: deep " + "x" * 100_000 + "\n" + seq(5000)
    assert re.search(r"\n9031: \[…\]x+ error: deep x+\[…\]\n", run(store, text).stdout)


@pytest.mark.parametrize(
    ("budget", "shown", "kept"),
    [
        ({"keep": {"mode": "head", "n": 2}}, "1\n2\n", 2),
        ({"keep": {"mode": "head", "n": 0}}, "", 0),
        ({"keep": {"mode": "tail", "n": 2}}, "99999\n100000\n", 2),
        ({"keep": {"mode": "head_tail", "head": 1, "tail": 1}}, "1\n[… lines 2-99999 cut …]\n100000\n", 2),
        ({"grep": {"pattern": "^5000.?$"}, "keep": {"mode": "tail", "n": 1}}, "50009\n", 1),
        ({"grep": {"pattern": "^(7|70000)$", "context": 1}}, "6\n7\n8\n--\n69999\n70000\n70001\n", 6),
        ({"grep": {"pattern": r"1\s2"}}, "", 0),
    ],
)
def test_a_budget_works_over_the_whole_output(store, budget, shown, kept):
    reply = run(store, seq(100_000), **budget)
    assert (reply.stdout, reply.lines_seen, reply.lines_kept) == (shown, 100_000, kept)
    assert reply.truncated and reply.output_id


@given(
    lines=st.lists(st.sampled_from(["a\n", "b\n", "\n", "éa\n"]), max_size=25),
    ending=st.sampled_from(["", "a", "b"]),
    grep=st.none() | st.tuples(st.sampled_from(["a", "^$", "^", "b$"]), st.integers(0, 2)),
    mode=st.sampled_from(["head", "tail", "head_tail"]),
    n=st.integers(0, 12),
    chunk=st.integers(1, 30),
)
def test_a_budget_agrees_with_a_plain_model(store, lines, ending, grep, mode, n, chunk):
    lines = wanted = lines + [ending] * bool(ending)
    budget = {"keep": {"mode": mode, "n": n}}
    if grep:
        budget["grep"] = {"pattern": grep[0], "context": grep[1]}
        hits = [i for i, line in enumerate(lines) if re.search(grep[0], line.rstrip("\n"))]
        wanted = [line for i, line in enumerate(lines) if any(abs(i - hit) <= grep[1] for hit in hits)]
    head, tail = n * (mode != "tail"), n * (mode != "head")
    wanted = [line for i, line in enumerate(wanted) if i < head or i >= len(wanted) - tail]
    capture, raw = Capture(store, Redactor(), Budget(**budget)), "".join(lines).encode()
    for start in range(0, len(raw), chunk):
        capture.feed("stdout", raw[start : start + chunk])
        capture.flush()
    reply = capture.finish()
    assert re.sub(r"--\n|\[….*…\]\n", "", reply.stdout) == "".join(wanted)
    assert (reply.lines_seen, reply.lines_kept) == (len(lines), len(wanted))
    assert reply.truncated == bool(reply.output_id) == (len(wanted) < len(lines))


@given(
    st.integers(1, 600),
    st.sampled_from([seq(2000), "é" * 3000, "error: a\n" * 500, "x" * 900 + "\n" + "error " * 900]),
    st.sampled_from([None, {"mode": "head_tail", "n": 90}, {"mode": "tail", "n": 1500}]),
)
def test_max_chars_holds_for_each_stream_with_its_markers(store, limit, text, keep):
    reply = run(store, text, text, max_chars=limit, keep=keep)
    assert 0 < len(reply.stdout) <= limit and reply.stderr == reply.stdout and reply.truncated


def test_max_chars_can_raise_the_limit(store):
    assert run(store, seq(30_000), max_chars=MAX_CHARS) == Rendered(seq(30_000), "", False, None, 30_000, 30_000)


def test_a_budget_sees_only_redacted_text(store):
    assert run(store, f"a {TOKEN}\n", grep={"pattern": TOKEN[:8]}).stdout == ""


def test_a_budget_shows_the_match_in_a_long_line(store):
    reply = run(store, "x" * 900_000 + "needle" + "x" * 900_000, grep={"pattern": "needle"})
    assert re.fullmatch(r"\[… \d+ characters cut …\]x+needlex+\[… \d+ characters cut …\]", reply.stdout)
    assert reply.truncated and accounted_for(reply.stdout) == 1_800_006


@pytest.mark.parametrize(
    "budget",
    [
        {"grep": {"pattern": "("}},
        {"grep": {"pattern": r"(a)\1"}},
        {"grep": {"pattern": "a" * 5000}},
        {"keep": {"mode": "head", "tail": 3}},
        {"keep": {"mode": "all", "n": 3}},
        {"keep": {"mode": "tail", "n": 3, "tail": 4}},
    ],
)
def test_an_impossible_budget_is_refused_quietly(budget, capfd):
    with pytest.raises(InvalidRequest):
        Budget(**budget).check()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("budget", [{"max_chars": 0}, {"max_chars": MAX_CHARS + 1}, {"keep": {"mode": "x"}}, {"n": 1}])
def test_a_malformed_budget_is_refused(budget):
    with pytest.raises(ValidationError):
        Budget(**budget)


def test_a_value_learnt_at_the_end_is_masked_in_small_output(store):
    redactor, heard = Redactor(), []
    capture = Capture(store, redactor, on_text=lambda *text: heard.append(text))
    capture.feed("stderr", b"open sesame\n")
    redactor.add(["open sesame"])
    assert capture.finish().stderr == capture.unseen().text == "[REDACTED:secret]\n"
    assert heard == [("stderr", "[REDACTED:secret]\n")]


@pytest.mark.parametrize("separator", ["\n", " ", " error: "])
@pytest.mark.parametrize("budget", [None, {"grep": {"pattern": "."}}, {"max_chars": 333}])
async def test_a_value_learnt_late_is_masked_in_text_already_processed(store, separator, budget):
    secret, redactor = made_up(41, "QWZ"), Redactor()
    capture = Capture(store, redactor, budget and Budget(**budget))
    feed(capture, (secret + separator) * 30_000)
    redactor.add([secret])
    reply = capture.finish()
    page = await store.read(reply.output_id)
    for text in (reply.stdout, page.result, capture.unseen(0).text, capture.unseen(1001).text, capture.latest_line()):
        assert "REDACTED" in text and not set(text) & set("QWZ")
    assert (await store.read(reply.output_id, grep="[QWZ]")).result == "[No line matches.]\n"


def test_the_latest_line_follows_a_bar_and_either_stream(store):
    capture = Capture(store, Redactor())
    assert capture.latest_line() == ""
    for stream, data, line in [
        ("stdout", "one\ntwo\n\n", "two"),
        ("stderr", "1%\r\x1b[K50%", "50%"),
        ("stdout", "got " + TOKEN[:12], "got"),
        ("stdout", TOKEN[12:] + "\n", "got [REDACTED:github]"),
    ]:
        feed(capture, data, stream)
        assert capture.latest_line() == line


def test_unseen_shows_each_part_once_and_again_on_request(store):
    capture = Capture(store, Redactor())
    feed(capture, "one\n")
    feed(capture, "warn\n", "stderr")
    first = capture.unseen()
    assert (first.text, first.truncated) == ("one\nwarn\n", False)
    feed(capture, "Sure? ")
    assert [capture.unseen().text, capture.unseen().text] == ["Sure? ", ""]
    feed(capture, "yes\n")
    capture.finish()
    assert [capture.unseen().text, capture.unseen().text] == ["yes\n", ""]
    assert capture.unseen(first.next_offset).text == "Sure? yes\n"
    assert capture.unseen(0).text == "one\nSure? yes\nwarn\n"
    assert capture.unseen(10**9).text == ""
    with pytest.raises(InvalidRequest):
        capture.unseen(-1)


async def test_unseen_cuts_a_flood_and_shows_only_its_own_errors(store):
    capture = Capture(store, Redactor())
    feed(capture, seq(50_000) + "error: old\n" + seq(49_999))
    capture.unseen()
    feed(capture, seq(150_000, 100_001) + "error: new\n" + seq(200_000, 150_002))
    part = capture.unseen()
    assert part.truncated and len(part.text) <= REPLY_CHARS
    assert part.text.startswith("100001\n") and part.text.endswith("\n200000\n")
    assert "\n150001: error: new\n" in part.text and "old" not in part.text
    assert (await store.read(part.output_id, offset=200_000)).result == "200000: 200000\n"


@pytest.mark.parametrize("size", [8001, 200_000])
@pytest.mark.parametrize("letter", "xé😀")
@pytest.mark.parametrize(
    "budget",
    [{}, {"max_chars": 60}, {"max_chars": 500}, {"keep": {"mode": "tail"}}, {"grep": {"pattern": "."}}],
    ids=str,
)
def test_the_cut_in_one_line_counts_what_it_leaves_out(store, size, letter, budget):
    assert accounted_for(run(store, letter * size, **budget).stdout) == size


def test_the_cut_in_a_running_commands_line_is_counted(store):
    capture = Capture(store, Redactor())
    feed(capture, "é" * 200_000)
    assert accounted_for(capture.unseen().text) == 200_000


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
@pytest.mark.parametrize("before", ["", seq(50_000)], ids=len)
@pytest.mark.parametrize("data", [b"a\xffb", b"a\xe2\x82", b"\x1b[1mcaf\xe9\x1b[0m\r\n"])
def test_replaced_bytes_are_noted(store, stream, before, data):
    reply = run(store, **{stream: before.encode() + data})
    assert "\ufffd" in getattr(reply, stream) and "not UTF-8" in reply.note


def test_a_running_command_notes_replaced_bytes_but_not_half_a_character(store):
    capture = Capture(store, Redactor())
    for data, noted in (("\ufffd€".encode()[:-1], False), ("€".encode()[-1:], False), (b"\xff.", True)):
        capture.feed("stdout", data)
        capture.unseen()
        assert bool(capture.note) == noted
