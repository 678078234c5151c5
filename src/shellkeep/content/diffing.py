"""Unified diffs in linear time, cut to a size that a person can review. Pure."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from shellkeep.content.text import FileText, split_lines, with_stand_ins

MAX_CHARS = 6000
_LINE_CHARS = 400
_CONTEXT = 3
_EXACT_UP_TO = 40_000  # pairs of lines; difflib can take cubic time


class Block(NamedTuple):
    """old[start:end] becomes new[new_start:new_end]."""

    start: int
    end: int
    new_start: int
    new_end: int


def common_prefix(a: Sequence[str], b: Sequence[str]) -> int:
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low


def differing_part(a: Sequence[str], b: Sequence[str]) -> Block:
    start = common_prefix(a, b)
    tail = common_prefix(a[start:][::-1], b[start:][::-1])
    return Block(start, len(a) - tail, start, len(b) - tail)


def changed_blocks(old: list[str], new: list[str]) -> Iterator[Block]:
    start, end, _, new_end = differing_part(old, new)
    old, new = old[start:end], new[start:new_end]
    if len(old) * len(new) <= _EXACT_UP_TO:
        steps = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        blocks: Iterator[Sequence[int]] = (step[1:] for step in steps if step[0] != "equal")
    else:
        blocks = _greedy_blocks(old, new)
    return (Block(*(index + start for index in block)) for block in blocks)


def _greedy_blocks(old: list[str], new: list[str]) -> Iterator[Block]:
    i = j = 0
    while i < len(old) or j < len(new):
        if i < len(old) and j < len(new) and old[i] == new[j]:
            i, j = i + 1, j + 1
        else:
            end, new_end = _next_shared_line(old, new, i, j)
            yield Block(i, end, j, new_end)
            i, j = end, new_end


def _next_shared_line(old: list[str], new: list[str], i: int, j: int) -> tuple[int, int]:
    in_old: dict[str, int] = {}
    in_new: dict[str, int] = {}
    while i < len(old) or j < len(new):
        if i < len(old) and j < len(new) and old[i] == new[j]:
            return i, j
        if i < len(old):
            if old[i] in in_new:
                return i, in_new[old[i]]
            in_old.setdefault(old[i], i)
        if j < len(new):
            if new[j] in in_old:
                return in_old[new[j]], j
            in_new.setdefault(new[j], j)
        i, j = i + 1, j + 1
    return len(old), len(new)


def unified(old: FileText, new: FileText, kept: Mapping[int, int], names: tuple[str, str]) -> str:
    """`kept` maps the start of each secret that was carried over, in `new`, to its start in `old`.

    Secrets are never compared by value, which would confirm a guess. Any that is not in `kept` counts as changed.
    """
    before, after = split_lines(old.masked), split_lines(new.masked)
    blocks = changed_blocks(
        _comparable(before, old, [start for start, _, _ in old.secrets]),
        _comparable(after, new, [kept.get(start, -1) for start, _, _ in new.secrets]),
    )
    lines = [f"--- {names[0]}", f"+++ {names[1]}"]
    room, removed, added, complete = MAX_CHARS, 0, 0, True
    for hunk in _hunks(blocks):
        removed += sum(block.end - block.start for block in hunk)
        added += sum(block.new_end - block.new_start for block in hunk)
        for line in _hunk_lines(hunk, before, after) if complete else ():
            room -= len(line) + 1
            if not (complete := room >= 0):
                break
            lines.append(line)
    if not complete:
        lines.append(f"[The diff is cut here. In all, {removed:,} lines are removed and {added:,} added.]")
    return "\n".join(lines) if removed or added else ""


def _comparable(lines: list[str], text: FileText, identities: list[int]) -> list[str]:
    keys = list(lines)
    at = number = 0
    for secret, identity in zip(text.secrets, identities, strict=True):
        number += text.raw.count("\n", at, secret.start)
        keys[number] = f"\n{hash((keys[number], identity))}"
        at = secret.start
    return keys


def _hunks(blocks: Iterator[Block]) -> Iterator[list[Block]]:
    hunk: list[Block] = []
    for block in blocks:
        if hunk and block.start - hunk[-1].end > 2 * _CONTEXT:
            yield hunk
            hunk = []
        hunk.append(block)
    if hunk:
        yield hunk


def _hunk_lines(hunk: list[Block], old: list[str], new: list[str]) -> Iterator[str]:
    lead, trail = min(_CONTEXT, hunk[0].start), min(_CONTEXT, len(old) - hunk[-1].end)
    at, end = hunk[0].start - lead, hunk[-1].end + trail
    yield f"@@ -{_range(at, end)} +{_range(hunk[0].new_start - lead, hunk[-1].new_end + trail)} @@"
    for block in chain(hunk, [Block(end, end, 0, 0)]):
        yield from (_line(" ", line, "") for line in old[at : block.start])
        gone, come = old[block.start : block.end], new[block.new_start : block.new_end]
        yield from _side("-", gone, come)
        yield from _side("+", come, gone)
        at = block.end


def _side(sign: str, lines: list[str], others: list[str]) -> Iterator[str]:
    room = MAX_CHARS // 3
    for index, line in enumerate(lines):
        # What is removed must not crowd out what replaces it.
        if sign == "-" and others and room < 0:
            yield f"[{len(lines) - index:,} more removed lines]"
            return
        shown = _line(sign, line, others[index] if index < len(others) else "")
        room -= len(shown) + 1
        yield shown


def _line(sign: str, line: str, counterpart: str) -> str:
    ended = line.endswith("\n")
    line = line[:-1].removesuffix("\r") if ended else line
    if len(line) > _LINE_CHARS:
        start = max(0, common_prefix(line, counterpart) - _LINE_CHARS // 4)
        left = len(line) - start - _LINE_CHARS
        before, after = (f"[{count:,} characters]" if count > 0 else "" for count in (start, left))
        line = before + line[start : start + _LINE_CHARS] + after
    return sign + with_stand_ins(line) + ("" if ended else "\n\\ No newline at end of file")


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
