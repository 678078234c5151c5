"""Secrets in a command line. A person approves what they read there, so a mask covers a literal value and no syntax.

A string in quotes may be one value (`PASSWORD='a;b'`) or code for another program (`sh -c 'PASSWORD=a;b'`). It counts
as a value only where that is plain. Otherwise it is read again as code, and a mask in it ends at the first syntax.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

from shellkeep.output.secrets import values
from shellkeep.output.text import Span

Find = Callable[[bytes], list[Span]]

_DEEPEST = 4
_BEFORE = 200
_PIECE = re.compile(
    rb"""
    '(?P<single>(?>[^']++|'\\''|'"'"')*+)' | \$'(?P<escaped>(?>[^'\\]++|\\.)*+)' | "(?P<double>(?>[^"\\]++|\\.)*+)"
    | <<< | <<-?[ \t]*+(?P<quote>["'\\]?)(?P<mark>[\w.-]++)["']? | \\. | (?<![^\s;&|(])\#[^\n]*+ | \n
    """,
    re.VERBOSE | re.DOTALL,
)
# In each kind of quotes, an escaped byte. All but the last byte of a match is there only to escape it.
_ESCAPES = {
    "single": re.compile(rb"""'\\''|'"'"'"""),
    "double": re.compile(rb"""\\["$`\\]"""),
    "escaped": re.compile(rb"""\\['"\\]"""),
}
_QUOTE = re.compile(rb"""['"]""")
_REQUOTING = re.compile(rb"""[\\'"]{2,}""")
_EXPANSION = re.compile(rb"(?<!\\)(?>\\\\)*+(`|\$[\w({@*#?!$-])")
_SYNTAX = re.compile(rb"""[\s;|&<>()`'"]|\$[({]|\\(?![^\s'"n])""")
_SEPARATORS = bytes.maketrans(b";|&<>()`", b" " * 8)
_SUBSTITUTION = re.compile(rb"""(?:^|[\s;{'"0-9/$])s([/|#@,:!%~])(?=(?>(?!\1)[^\n]){1,200}+\1)""")
_TAKES_DATA = re.compile(
    rb"(?:\b(?:export|env|echo(?: -[ne]+)?|printf(?: \S+)*?)|<<<|\b(?:docker|podman)\b[^\n;|&]* -e"
    rb"|\bcurl\b[^\n;|&]* -\w+| --(?:env|user|header|data[\w-]*|from-literal|set|build-arg))[ =]*+\$?\Z"
)
_TAKES_CODE = re.compile(rb"(?:\s-\w*[ce]|\beval|\bssh\b[^\n;|&]*)\s+\Z")
_INTO_SHELL = re.compile(rb"\|\s*(?:sudo\s+(?:-\w+\s+)*)?(?:\w*sh|python[0-9.]*|perl|node|ruby|at|crontab)\b|\beval\b")
_STORES_INPUT = re.compile(rb"\b(?:cat|tee|chg?passwd|newusers)\b")
_URL = re.compile(rb"(?:\w+=)?[a-z][\w+:]*://\S*")
_COMMAND_START = re.compile(rb"(?:\A|[\n;&|(`]|\b(?:sudo|then|do|else|exec) )[ \t]*\Z")
_PROGRAM = re.compile(rb"[a-z_./-]+[0-9]?")


class _Quoted(NamedTuple):
    start: int
    end: int
    kind: str  # as in _PIECE, or "document"
    expands: bool
    may_be_data: bool  # the command as a whole gives no reason to think that a program will take it for code
    is_sure: bool  # the shell too sees these quotes here


def in_command(data: bytes, find: Find, depth: int = 0) -> list[Span]:
    """The literal secrets in shell text, in no order. `find` knows secrets but not shell."""
    found = find(data)
    if not found and not (is_requoted(data) and find(_REQUOTING.sub(b"'", data))):
        return []
    pieces = list(_quoted(data))
    starts = [piece.start for piece in pieces]

    def literal(span: Span) -> Span:
        piece = pieces[index] if (index := bisect_right(starts, span[0]) - 1) >= 0 else None
        return _literal(data, span, piece if piece and span[0] < piece.end else None, outermost=not depth)

    spans = list(map(literal, found))
    if spans != found:  # what a mask no longer covers may hold the next secret
        spans += map(literal, find(_without_syntax(data)))
    for piece in pieces if depth < _DEEPEST else ():
        if _QUOTE.search(data, piece.start, piece.end):
            spans += _within(data, piece, find, depth)
    return [span for span in spans if not values.is_stand_in(data[span[0] : span[1]])]


def is_requoted(data: bytes) -> bool:
    """Whether quotes in it may be escaped, which keeps a rule from seeing the value between them."""
    return bool(_REQUOTING.search(data))


def _quoted(data: bytes) -> Iterator[_Quoted]:
    position, is_sure, feeds_code = 0, True, bool(_INTO_SHELL.search(data))
    documents: list[re.Match[bytes]] = []
    while match := _PIECE.search(data, position):
        position, kind = match.end(), match.lastgroup
        if kind == "mark":
            documents.append(match)
        elif kind:
            text = match[kind]
            yield _Quoted(*match.span(kind), kind, kind == "double", is_sure and not feeds_code, is_sure)
            # A substitution that is still open has quotes of its own, and ours no longer pair as the shell's do.
            is_open = text.count(b"$(") > text.count(b")") or text.count(b"${") > text.count(b"}")
            is_sure &= not (kind == "double" and (is_open or text.count(b"`") % 2))
        elif match[0] == b"\n":
            for opener in documents:
                closing = re.compile(rb"(?m)^\t*%b$" % re.escape(opener["mark"])).search(data, position)
                end, line = closing.start() if closing else position, data[max(0, opener.start() - _BEFORE) : position]
                is_data = is_sure and not feeds_code and bool(_STORES_INPUT.search(line[:-1].rpartition(b"\n")[2]))
                yield _Quoted(position, end, "document", not opener["quote"], is_data, is_sure=False)
                position, is_sure = (closing.end(), is_sure) if closing else (position, False)
                if not closing:
                    return
            documents = []


def _literal(data: bytes, span: Span, piece: _Quoted | None, *, outermost: bool) -> Span:
    """The start of a span, as far as it is surely one literal value."""
    start, end, kind = span
    before = data[max(0, start - _BEFORE) : start]
    if piece and piece.is_sure and start == piece.start and not _TAKES_CODE.search(before[:-1]):
        end = piece.end if data.startswith((b"'\\''", b"'\"'\"'"), end) else min(end, piece.end)
    elif piece and piece.may_be_data and (piece.kind == "document" or _is_data(data, piece)):
        end = min(end, piece.end)
    else:
        if _PROGRAM.fullmatch(data, start, end) and _COMMAND_START.search(before.rstrip(b"'\"")):
            return start, start, kind
        end = syntax.start() if (syntax := _SYNTAX.search(data, start, end)) else end
        if (delimiter := _delimiter(before)) and (stop := re.compile(rb"(?<!\\)" + delimiter).search(data, start, end)):
            end = stop.start()
    if (piece.expands if piece else outermost) and (expansion := _EXPANSION.search(data, start, end)):
        end = expansion.start(1)
    return start, end, kind


def _is_data(data: bytes, piece: _Quoted) -> bool:
    """By what stands before its quotes."""
    opening = piece.start - (2 if piece.kind == "escaped" else 1)
    before = data[max(0, opening - _BEFORE) : opening]
    if _URL.fullmatch(data, piece.start, piece.end) and not _TAKES_CODE.search(before):
        return True
    return before[-1:] in b" =<" and bool(_TAKES_DATA.search(before))


def _delimiter(before: bytes) -> bytes | None:
    """A pattern for what ends the part of a sed expression that is open after `before`, if any."""
    line = before.rpartition(b"\n")[2]
    if found := _SUBSTITUTION.findall(line + b"/|#@,:!%~"):
        return re.escape(bytes(found[-1]))
    return b"/" if re.search(rb"""(?:^|['";{ ])/\^?[\w\\.*\[\]:=\s-]*\Z""", line) else None


def _without_syntax(data: bytes) -> bytes:
    delimiters = b"".join(set(_SUBSTITUTION.findall(data)))
    return data.translate(_SEPARATORS).translate(bytes.maketrans(delimiters, b" " * len(delimiters)))


def _within(data: bytes, piece: _Quoted, find: Find, depth: int) -> Iterator[Span]:
    """The secrets of a quoted text, read as the program that gets it will."""
    text = data[piece.start : piece.end]
    places, removed = [], [0]
    if escapes := _ESCAPES.get(piece.kind):
        for escape in escapes.finditer(text):
            places.append(escape.start() - removed[-1])
            removed.append(removed[-1] + len(escape[0]) - 1)
        text = escapes.sub(lambda escape: escape[0][-1:], text)
    for start, end, kind in in_command(text, find, depth + 1):
        start, end = (
            piece.start + at + removed[bisect_right(places, edge)] for at, edge in ((start, start), (end, end - 1))
        )
        expansion = _EXPANSION.search(data, start, end) if piece.expands else None
        yield start, expansion.start(1) if expansion else end, kind
