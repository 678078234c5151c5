import base64
import os
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shellkeep.output.patterns import compile_pattern
from shellkeep.output.redact import Redactor
from shellkeep.shell.terminal.display import Display
from shellkeep.targets.base import TerminalSize
from tests.shell.launching import made_up_token

PIECES = [
    "a",
    "é",
    "漢",
    "\u0301",
    "\u200d",
    " ",
    "\r",
    "\n",
    "\b",
    "\t",
    "\x1b",
    "[",
    "]",
    "?",
    ";",
    "1",
    "1049",
    "\x07",
]
PIECES += [*"hlmHJKLMPSTnr@", "\x1b[", "\x1bP", "\x1b\\", "x" * 25]


def shown(*chunks, display=None):
    display = display or Display(TerminalSize(5, 20), Redactor())
    for chunk in chunks:
        list(display.feed(chunk.encode() if isinstance(chunk, str) else chunk))
    return display


@pytest.mark.parametrize(
    ("output", "screen"),
    [
        ("old\rnew\x1b[K\r\n\x1b[38:5:1mred\x1b[m", "new\nred"),
        ("a\x1b[?1049h\x1b[Hfull screen\x1b[?1049lb", "ab"),
        ("\x1b]0;title\x07\x1bP+q54\x1b\\\x1b[>4;2m\x1b[2 q\x1b[?6nx", "x"),
        ("a\u200db 漢é", "ab 漢é"),
        ("1\r\n2\r\n3\x1b[S", "2\n3"),
        ("head\r\n" + "\r50%" * 20000, "head\n50%"),
        ("".join(f"{n}\r\n" for n in range(9999)), "9995\n9996\n9997\n9998"),
    ],
    ids=range(7),
)
def test_output_is_rendered(output, screen):
    assert shown(output).text() == screen


@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_any_output_renders_within_the_screen(pieces):
    display = shown(*pieces)
    assert len(display.text().split("\n")) <= 5
    assert not display.matches(compile_pattern("absent"))


def test_output_may_be_split_at_any_byte():
    data = "é\x1b]0;t\x1b\\\x1b[2;3H漢\x1b[1mx".encode()
    assert {shown(data[:cut], data[cut:]).text() for cut in range(len(data))} == {"é\n  漢x"}


@pytest.mark.parametrize("rows_after", range(6))
def test_a_secret_is_masked_across_rows_and_after_its_start_has_scrolled_off(rows_after):
    token = made_up_token()
    display = shown(f"see {token} ok" + "\r\n." * rows_after)
    assert not any(token[start : start + 4] in display.text() for start in range(len(token) - 3))
    assert not display.matches(compile_pattern(token[-8:]))


def test_a_key_is_masked_after_its_first_line_has_scrolled_off():
    body = [base64.b64encode(os.urandom(48)).decode() for _ in range(20)]
    display = Display(TerminalSize(5, 80), Redactor())
    shown("\r\n".join(["-----BEGIN " + "PRIVATE KEY-----", *body]), display=display)
    assert body[-2] not in display.text()


@pytest.mark.parametrize(("opening", "flood"), [("", "y\r\n"), ("", "x"), ("\x1b]0;", "x"), ("\x1b[", "1")])
def test_memory_stays_flat_under_a_flood(opening, flood):
    display = shown(opening)
    tracemalloc.start()
    try:
        shown(*[flood * 50_000] * 100, display=display)
        assert tracemalloc.get_traced_memory()[0] < 3 << 20
    finally:
        tracemalloc.stop()
