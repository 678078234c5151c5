import pytest
from hypothesis import given
from hypothesis import strategies as st

from shellkeep.output.clean import LONG_LINE, Cleaner
from tests.output.samples import clean


def streamed(chunks):
    cleaner = Cleaner()
    return (b"".join(map(cleaner.feed, chunks)) + cleaner.finish()).decode()


CASES = [
    (b"  a\n\n\tb \x00", "  a\n\n\tb \x00"),
    (b"a\r\nb\r\n\r\n", "a\r\nb\r\n\r\n"),
    (b"a\r\r\n", "a\r\n"),
    (b"\x1b[1;31mred\x1b[0m\x1b[K\r\n", "red\r\n"),
    (b"\x1b]0;title\x07a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "alink"),
    (b"\x1b(B\x1b=\x1b7a\x1bPq#0\x1b\\", "a"),
    (b"\x1b[?25l\r\x1b[2K1%\r\x1b[2K100%\x1b[?25h\n", "100%\n"),
    (b"downloading 99%\rdone\n", "done\n"),
    (b"1%\r100%\r\nnext\n", "100%\nnext\n"),
    (b"1%\r100%\r", "100%"),
    (b"working\r\x1b[Kdone", "done"),
    (b"working\r\x1b[K", ""),
    (b"one\x1b[1Gtwo\x1b[2K\x1b[Gthree\n", "three\n"),
    (b"at 10%\x1b[3D99%\n", "at 99%\n"),
    (b"wait |\x08/\x08-\x08ok\n", "wait ok\n"),
    ("é\x08e N\x08N_\x08a".encode(), "e Na"),
    (b"\x08\x08a\n\x08b", "a\nb"),
    (b"a\xffb\xc3\n\xc3\xa9\xed\xa0\x80", "a\ufffdb\ufffd\né\ufffd\ufffd\ufffd"),
    (b"\x1b]0;never ends\nnext\n\x07", "0;never ends\nnext\n\x07"),
    (b"a\x1b[12\nb\x1b", "a12\nb"),
]


@pytest.mark.parametrize(("raw", "text"), CASES)
def test_output_is_cleaned_the_same_wherever_it_is_split(raw, text):
    assert clean(raw) == text
    for cut in range(len(raw)):
        assert streamed([raw[:cut], raw[cut:]]) == text


PIECES = [b"a", b"bc", b"\n", b"\r", b"\x08", b"\x1b", b"[", b"]", b"2K", b"m", b"\x07", b"\xc3", b"\xa9", b"\x1b[3D"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join))
def test_any_mix_of_codes_keeps_its_lines_and_loses_its_codes(raw):
    text = clean(raw)
    assert streamed(raw[i : i + 1] for i in range(len(raw))) == text
    assert text.count("\n") == raw.count(b"\n")
    assert "\x1b" not in text and "\x08" not in text


@pytest.mark.parametrize("ending", ["é€😀", "\x1b[31mred\x1b[0m", "\x1b]0;title\x1b\\x", "\r\nnext", "ab\x08\x08cd"])
def test_a_long_line_is_cleaned_the_same_wherever_it_is_given_up(ending):
    raw = b"x" * (LONG_LINE + 1) + ending.encode()
    for cut in range(LONG_LINE + 1, len(raw)):
        assert streamed([raw[:cut], raw[cut:]]) == clean(raw)


@pytest.mark.parametrize("step", [b"\r%d%%", b"\r\x1b[2K%d%%", b"%d%%\r", b"\x1b[2K\x1b[1G%d%%"])
@pytest.mark.parametrize("chunk", [1000, 40001])
def test_a_bar_that_runs_for_long_still_collapses(step, chunk):
    raw = b"".join(step % number for number in range(30_000)) + b"\n"
    assert streamed(raw[i : i + chunk] for i in range(0, len(raw), chunk)) == "29999%\n"


def test_a_code_that_never_ends_does_not_swallow_a_long_line():
    assert streamed([b"\x1b]0;", *[b"x" * 5000] * 40]) == "0;" + "x" * 200_000
