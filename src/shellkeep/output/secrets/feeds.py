"""Passwords that a command line feeds to a program's input, as in `echo app:secret | chpasswd`."""

import re
from collections.abc import Iterator

from shellkeep.output.patterns import Match
from shellkeep.output.secrets import values
from shellkeep.output.text import Span

READERS = (
    r"(?:\b(?:chg?passwd|newusers|(?:smb|ht|k|vnc)passwd|cryptsetup|kinit)\b|"
    r"[| ]passwd(?: +--stdin\b|(?: +[a-z_][\w-]*)? *(?:<<|(?m:$)|[;&|\"']))"
    r"|sudo -k?S|--password-stdin|--with-token|--passphrase-fd|(?:docker|podman) (?:login|secret create)|gh secret set)"
)
_TEXT = r"""(?:'[^'\n]*'|"(?:[^"\\\n]|\\.)*"|\\.|[^\n|;&'"\\])"""
PIPED = rf"\b(?:echo|printf|yes) +({_TEXT}+)\|(?:[^\n|;&]*?){READERS}"
REDIRECTED = rf"{READERS}(?:[^\n|;&<]*<)?(<?)[^\n]"

_WORD = re.compile(rb"""'([^']*)'|"((?>[^"\\]|\\.)*+)"|([^\s'"<>]+)""")
_LINE = re.compile(rb"(?>\\n)*+((?>[^\\\r\n]|\\[^n])++)")
_NO_TEXT = re.compile(rb"-[neE]+|(?:%[sb]|\\n|:)+")
_INPUT = re.compile(rb"""[^\n|;&<]{0,200}<<(?:< *|-? *\\?["']?(\w+)["']?[^\n]*\n)""")
_MOST_BYTES = 65_536


def piped(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.span(1)
    texts = [word.span(word.lastindex or 0) for word in _WORD.finditer(data, start, end)]
    is_table, given_apart = _takes_table(data[end : match.end()]), b"%s:%s" in data[start:end]
    texts = [text for text in texts if not _NO_TEXT.fullmatch(data, *text)]
    for text in texts[1::2] if is_table and given_apart else texts:
        yield from _passwords(data, *text, is_table=is_table and not given_apart)


def redirected(data: bytes, match: Match) -> Iterator[Span]:
    """A here-string or a here-document."""
    if not (found := _INPUT.match(data, match.start())):
        return
    is_table = _takes_table(found[0])
    if found[1]:
        closing = re.compile(rb"(?m)^\t*%b\r?$" % found[1]).search(data, found.end(), found.end() + _MOST_BYTES)
        yield from _passwords(data, found.end(), closing.start() if closing else found.end(), is_table=is_table)
    elif word := _WORD.match(data, found.end()):
        yield from _passwords(data, *word.span(word.lastindex or 0), is_table=is_table)


def _takes_table(command: bytes) -> bool:
    """Whether each line is `user:password`."""
    return bool(re.search(rb"chg?passwd|newusers", command))


def _passwords(data: bytes, start: int, end: int, *, is_table: bool) -> Iterator[Span]:
    for line in _LINE.finditer(data, start, end):
        value = line[1].partition(b":")[2] if is_table else line[1]
        if not values.is_stand_in(value):
            yield line.end() - len(value), line.end(), "password"
