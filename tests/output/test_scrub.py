import pytest
from hypothesis import given
from hypothesis import strategies as st

from shellkeep.output.clean import LONG_LINE
from shellkeep.output.redact import MASK, Redactor
from shellkeep.output.scrub import Scrubber
from tests.output.samples import TOKEN, clean, made_up, private_key

KNOWN = "open sesame now"
REDACTOR = Redactor([KNOWN, made_up(9000)])
PIECES = [
    TOKEN,
    f"{TOKEN[:9]}\x1b[1m{TOKEN[9:]}",
    f" {KNOWN} ",
    "\npassword=hunter2\n",
    "\n" + private_key(size=100)[0],
    "\n- name: DB_PASSWORD\n  value: swordfish\n",
    "\npassword: |\n  first\n\n  second\nport: 1\n",
    "é\r\n",
    "1%\r",
    " ",
]


def streamed(chunks):
    scrubber = Scrubber(REDACTOR)
    return (b"".join(scrubber.feed(chunk).text for chunk in chunks) + scrubber.finish().text).decode()


def in_chunks(raw, size):
    return [raw[start : start + size] for start in range(0, len(raw), size)]


def test_secrets_are_hidden_wherever_the_stream_is_split():
    raw = "\n".join(PIECES).encode()
    whole = REDACTOR.redact(clean(raw))
    assert len(MASK.findall(whole)) == 10
    for cut in range(len(raw)):
        assert streamed([raw[:cut], raw[cut:]]) == whole


@given(st.lists(st.sampled_from(PIECES), max_size=8), st.integers(1, 40))
def test_chunks_of_any_size_give_the_same_text(pieces, size):
    raw = "".join(pieces).encode()
    assert streamed(in_chunks(raw, size)) == REDACTOR.redact(clean(raw))


@pytest.mark.parametrize("secret", [TOKEN, KNOWN, '"password": "a b c d"', "https://bob:hunter2@db"])
def test_a_secret_is_hidden_wherever_a_long_line_is_cut(secret):
    raw = ("x" * LONG_LINE + f" {secret} " + "é" * 3000).encode()
    whole = REDACTOR.redact(raw.decode())
    assert MASK.search(whole)
    for cut in (*range(LONG_LINE, LONG_LINE + 60), *range(LONG_LINE + 4090, LONG_LINE + 4190)):
        assert streamed([raw[:cut], raw[cut:]]) == whole


@pytest.mark.parametrize("size", [1000, 33333, 65536])
@pytest.mark.parametrize(
    "secret",
    [
        "password=" + made_up(200_000),
        TOKEN + made_up(200_000),
        made_up(9000),
        private_key(size=90_000)[0].replace("\n", "\\n"),
    ],
    ids=["assigned", "token", "known", "key"],
)
def test_a_secret_longer_than_what_is_held_gets_one_mask(secret, size):
    text = "x" * 27_000 + f" {secret} " + "y" * 50_000
    assert streamed(in_chunks(text.encode(), size)) == REDACTOR.redact(text)


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("got " + TOKEN[:4], TOKEN[4:], ""),
        ("say ", KNOWN, "!"),
        ("password=", "hunter2", " ok"),
        ('{"password": "', "two words", '"}'),
        ("https://bob:", "hunter2", "@db"),
        ("Authorization: Bearer ", made_up(30), ""),
        (private_key()[0].splitlines()[0] + "\n", private_key()[1][0], ""),
    ],
)
def test_an_unfinished_line_never_shows_the_start_of_a_secret(before, secret, after):
    scrubber = Scrubber(REDACTOR)
    shown = scrubber.feed(before.encode()).text
    for character in secret + after:
        scrubber.feed(character.encode())
        now = MASK.sub("", (shown + scrubber.unfinished()).decode())
        assert (before + after).startswith(now)


@pytest.mark.parametrize("line", ["Password: ", "Continue? [y/N] ", "ready", "Downloading 45%", ">>> ", "waiting..."])
def test_a_prompt_shows_before_its_line_ends(line):
    scrubber = Scrubber(REDACTOR)
    scrubber.feed(line.encode() + b"\x1b[3")
    assert scrubber.unfinished().decode() == line
