import random

import pytest

from shellkeep.output.redact import Redactor
from shellkeep.shell.terminal.display import Display
from shellkeep.shell.terminal.scrollback import Scrollback
from shellkeep.targets.base import TerminalSize
from tests.shell.launching import made_up_token


@pytest.fixture
def kept(store):
    async def kept(chunks):
        scrollback = Scrollback(store, Redactor())
        display, lines = Display(TerminalSize(5, 20), Redactor(), scrollback), []
        for chunk in chunks:
            display.text() if chunk is None else list(display.feed(chunk.encode()))
        display.end()
        while len(lines) < (page := await store.read(scrollback.publish(), offset=len(lines) + 1)).lines_total:
            lines += [line.partition(": ")[2] for line in page.result.split("\n") if line[:1].isdigit()]
        return lines

    return kept


@pytest.mark.parametrize("seed", range(8))
async def test_every_line_is_kept_once_and_in_order_however_it_arrives(kept, seed):
    chance = random.Random(seed)
    lines = [f"{number} {'some words é ' * chance.randrange(4)}{'x' * chance.randrange(20)}." for number in range(1500)]
    text, chunks = "".join(line + "\r\n" for line in lines), []
    while text:
        size = chance.choice([7, 300, 15000])
        chunks += [text[:size], *chance.choice([[], [], [None], ["\x1b[0n"]])]
        text = text[size:]
    assert await kept(chunks) == lines


async def test_a_secret_is_masked_however_it_was_wrapped(kept):
    token = made_up_token()
    by_an_editor = f"{token[:20]}\r\n{token[20:]}\r\n"
    lines = await kept([f"a {token}\r\n", by_an_editor, "=" * 20 + "\r\n", f"{token}\r\n", "\r\n" * 9])
    assert [line.partition(":")[0] for line in lines[:4]] == ["a [REDACTED", "[REDACTED", "=" * 20, "[REDACTED"]
    assert token[-8:] not in str(lines)
