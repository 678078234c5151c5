"""Secrets that lie on the lines after the one that announces them.

Each line is masked by itself, so line numbers hold. A block that is still open where the data ends says so with
an empty span there; the stream then puts the announcing text before its next lines.
"""

import re
from collections.abc import Iterator

from shellkeep.output.patterns import Match
from shellkeep.output.secrets import values
from shellkeep.output.secrets.names import NAME_END, name_before, naming

Spans = Iterator[tuple[int, int, str]]

_KEY_LABEL = r"[A-Z0-9 ]*(?:PRIVATE KEY|Static key V1)(?: BLOCK)? ?----"
KEY_START = rf"---- ?BEGIN {_KEY_LABEL}-?|(?m:^Private-Lines: [0-9]+\r?$)"
KEY_END = rf"---- ?END {_KEY_LABEL}"
SCALAR = rf"(?m){NAME_END}(): *[|>][-+]?[ \t]*\r?$"
PAIR = (
    rf"""(?m)(?:(?i:name|key)"?: *["']?[\w.-]*|["' ]--[\w-]*){NAME_END}()["']?"""
    r"""(?:,? *\r?$|, *(?:"?(?i:value)"?:|"))"""
)

_INLINE_KEY = re.compile(rb"(?>\\+[rn]|[ \t])*+((?>[A-Za-z0-9+/=:,]++|\\+[rn/]|[ \t]|-(?!---))*+)")
_BASE64 = re.compile(rb"[A-Za-z0-9+/=]{16}")
_KEY_HEADER = re.compile(rb"(?:Proc-Type|DEK-Info|Version|Comment): |(?:^\s*|[|:\t+>] ?)$")
# The last word of a line, after whatever grep, diff, a log or source code put around it.
_KEY_LINE = re.compile(rb"""(?<![\w+/=-])([\w+/=-]++)(?>\\{1,4}[rn]){0,2}+["',;+\\$ \t\r]{0,16}+$""")
_BARE_KEY_LINE = re.compile(rb"[ \t]*+([A-Za-z0-9+/=]++)\r?\n")
_SHORT_KEY_END = re.compile(rb"=$|.[A-Z].*[a-z]|[a-z].*[A-Z]|[0-9+/][A-Za-z]")
_PAIR_VALUE = re.compile(
    rb"""["']?+,?[ \t]*+(\r?\n)?[ \t]*+(?:("?(?i:value)"?:[ \t]*+)|- |(?="))"""
    rb"""(?:"((?>[^"\\\r\n]++|\\.)*+)|'([^'\r\n]*+)|((?(1)[^\r\n]*+|[^\s,}]*+)))"""
)
_LINE_END = re.compile(rb"""["']?,?[ \t]*\r?\n\Z""")


def private_key(data: bytes, match: Match) -> Spans:
    inline = _INLINE_KEY.match(data, match.end())
    assert inline  # every part of the pattern is optional
    if _BASE64.search(inline[1]):
        yield inline.start(1), inline.start(1) + len(inline[1].rstrip()), "private_key"
    line_end = data.find(b"\n", inline.end(), inline.end() + 8)
    if line_end < 0 or b"--" in data[inline.end() : line_end]:
        return
    in_diff = data.endswith((b"+-", b"--"), 0, match.start())
    for start, line in _lines(data, line_end + 1):
        if in_diff and line.startswith((b"+", b"-")):
            start, line = start + 1, line[1:]
        if b"----" in line:
            return
        if (word := _KEY_LINE.search(line)) and _is_key_text(word[1], line):
            yield start + word.start(1), start + word.end(1), "private_key"
        elif not _KEY_HEADER.search(line):
            return  # a header with no key after it must not swallow the output
    yield len(data), len(data), ""


def private_key_end(data: bytes, match: Match) -> Spans:
    """The last lines of a key whose start is not shown, as `tail` or a diff prints them."""
    before = data[max(0, match.start() - 80) : match.start()]
    margin = len(before) - len(before.rstrip(b" \t+-"))
    end = match.start() - margin
    found: list[tuple[int, int, str]] = []
    while data.endswith(b"\n", 0, end):
        start = data.rfind(b"\n", 0, end - 1) + 1
        sign = margin > 1 and data.startswith((b"+", b"-"), start)
        if not (line := _BARE_KEY_LINE.fullmatch(data, start + sign, end)) or (found and len(line[1]) < 60):
            break
        if not _is_key_text(line[1], line[1]):
            break
        found.append((*line.span(1), "private_key"))
        end = start
    yield from reversed(found)


def scalar(data: bytes, match: Match) -> Spans:
    """The lines of a YAML block, after `password: |`."""
    opening, name = name_before(data, match.start(1))
    if not (named := naming(name)) or not (named.certain or name.isupper()) or opening.strip(b" -"):
        return
    for start, line in _lines(data, match.end() + 1):
        text = line.strip()
        indent = len(line) - len(line.lstrip())
        if text and indent <= len(opening):
            return
        if not values.is_stand_in(text) and not text.startswith(b"-----"):
            yield start + indent, start + indent + len(text), named.kind
    yield len(data), len(data), ""


def pair(data: bytes, match: Match) -> Spans:
    """`name: DB_PASSWORD` and then `value: ...`, or `--password` and then the next item of a list."""
    opening, name = name_before(data, match.start(1))
    is_flag = name.startswith("--")
    if not (named := naming(name)) or (is_flag and not opening.endswith((b'"', b"- "))):
        return
    if _LINE_END.match(data, match.start(1)):
        yield len(data), len(data), ""
    elif (found := _PAIR_VALUE.match(data, match.start(1))) and is_flag != bool(found[2]):
        group = found.lastindex or 0
        value = found[group]
        if values.is_stand_in(value) or value.startswith((b"-", b"|", b">")) or (is_flag and values.is_prose(value)):
            return
        if named.certain or name.isupper() or values.looks_generated(value):
            yield *found.span(group), named.kind


def _lines(data: bytes, start: int) -> Iterator[tuple[int, bytes]]:
    while start < len(data):
        end = data.find(b"\n", start) + 1 or len(data)
        yield start, data[start:end].rstrip(b"\r\n")
        start = end


def _is_key_text(word: bytes, line: bytes) -> bool:
    if len(word) >= 40 or (len(word) >= 16 and word == line.strip()):
        return True
    return bool(_SHORT_KEY_END.search(word)) and b"DEK-Info" not in line
