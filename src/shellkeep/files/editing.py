"""Replace text in a file and leave every other byte alone. Pure.

Matching sees only the masked view, so no answer depends on the value of a secret.
"""

import codecs
import difflib
import heapq
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from shellkeep.content.diffing import changed_blocks, common_prefix, differing_part
from shellkeep.content.text import FileText, FindSecrets, ShownText, split_lines, with_stand_ins
from shellkeep.errors import InvalidRequest, Refused
from shellkeep.files.locating import MAX_FILE_BYTES
from shellkeep.output.redact import MASK
from shellkeep.quoting import to_bytes

_LISTED_MATCHES = 20
_SHOWN_CHARS = 200
_SHOWN_LINES = 20


class Replacement(NamedTuple):
    old: str
    new: str
    replace_all: bool = False


class Edited(NamedTuple):
    data: bytes
    text: FileText
    kept: dict[int, int]
    """For each secret that stays: where it now starts, and where it did."""
    matches: int


class _Splice(NamedTuple):
    start: int
    end: int
    insert: str


def edit_in_turn(text: FileText, replacements: Sequence[Replacement], find_secrets: FindSecrets) -> Edited:
    """Each sees the text that those before it left."""
    done = Edited(b"", text, {secret.start: secret.start for secret in text.secrets}, 0)
    for number, (old, new, replace_all) in enumerate(replacements, 1):
        try:
            step = edit(done.text, old, new, replace_all=replace_all, find_secrets=find_secrets)
        except (InvalidRequest, Refused) as error:
            which = f"Edit {number} of {len(replacements)} failed, so none was made. " if replacements[1:] else ""
            raise type(error)(f"{which}{error}") from None
        if len(step.data) > MAX_FILE_BYTES:
            raise InvalidRequest("The edited file is over 10 MB, the limit for writing. Change it with a command.")
        kept = {now: done.kept[before] for now, before in step.kept.items() if before in done.kept}
        done = step._replace(kept=kept, matches=done.matches + step.matches)
    return done


def edit(text: FileText, old: str, new: str, *, replace_all: bool, find_secrets: FindSecrets) -> Edited:
    if text.mark:
        old, new = old.removeprefix("\ufeff"), new.removeprefix("\ufeff")
    if not old:
        raise InvalidRequest("old_string is empty. Give the text to replace, or write the whole file.")
    if text.ends_lines_with_cr:
        old, new = (re.sub("\r?\n", "\r", string) for string in (old, new))
    # A CR in either string is taken literally where that matches, so that line ends can be edited too.
    view = ShownText(text, fold_line_ends=False) if "\r" in old + new else text.view
    if view is not text.view and with_stand_ins(old) not in view.string:
        view, old, new = text.view, old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if old == new:
        raise InvalidRequest("old_string and new_string are the same, so there is nothing to change.")

    wanted = with_stand_ins(old)
    if replace_all:
        starts = list(_matches(view, wanted, step=len(wanted)))
    else:
        starts = list(islice(_matches(view, wanted, step=1), _LISTED_MATCHES + 1))
    if not starts:
        raise InvalidRequest(_no_match(text, wanted))
    if len(starts) > 1 and not replace_all:
        raise InvalidRequest(_ambiguous(view.string, starts))
    if len(starts) * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise InvalidRequest("The edit would make the file larger than 10 MB. Use a command such as sed instead.")

    splices = list(_smallest_splices(old, new))
    for splice in splices:
        _refuse_stand_ins(splice.insert, text)
        text.require_encodable(splice.insert)
    if text.has_foreign_bytes and "@" <= wanted[0] <= "~":
        _refuse_half_characters(text, [view.to_raw(start) or 0 for start in starts])
    raw, kept = _apply(text, list(_in_raw(text, view, starts, splices)))
    data = text.encode(raw)
    edited = FileText(data, find_secrets)
    _refuse_exposure(edited, kept)
    return Edited(data, edited, {start: before for start, _, before in kept}, len(starts))


def _matches(view: ShownText, wanted: str, *, step: int) -> Iterator[int]:
    at = view.string.find(wanted)
    while at >= 0:
        whole = view.to_raw(at) is not None and view.to_raw(at + len(wanted)) is not None
        if whole:
            yield at
        at = view.string.find(wanted, at + (step if whole else 1))


def _smallest_splices(old: str, new: str) -> Iterator[_Splice]:
    """What really differs. The context that both strings share keeps its own bytes, line ends and secrets."""
    old_lines, new_lines = split_lines(old), split_lines(new)
    offsets = [0, *accumulate(map(len, old_lines))]
    blocks = list(changed_blocks(old_lines, new_lines))
    masks = sum(len(MASK.findall(old, offsets[block.start], offsets[block.end])) for block in blocks)
    for block in blocks:
        gone, come = old_lines[block.start : block.end], new_lines[block.new_start : block.new_end]
        pairs = zip(gone, come, strict=True) if len(gone) == len(come) else [("".join(gone), "".join(come))]
        at = offsets[block.start]
        for before, after in pairs:
            start, end, _, new_end = differing_part(before, after)
            # Masks look alike: among several that may have moved, a secret could end up under another's name.
            if masks > 1 and MASK.search(before) and before.strip() not in after and after.strip() not in before:
                start, end, new_end = 0, len(before), len(after)
            for mask in MASK.finditer(before):
                if mask.start() < start < mask.end():
                    start = mask.start()
                if mask.start() < end < mask.end():
                    end, new_end = mask.end(), new_end + mask.end() - end
            yield _Splice(at + start, at + end, after[start:new_end])
            at += len(before)


def _refuse_stand_ins(insert: str, text: FileText) -> None:
    if MASK.search(insert):
        raise Refused(
            "new_string would put a [REDACTED:...] mask into the file in place of a real value. "
            "Edit the text on one side of the mask at a time, and leave the mask where it is."
        )
    for character in set(re.findall("[\ufffd\u2400-\u2421]", insert)):
        if character not in text.raw and character in text.view.string:
            raise InvalidRequest(
                f"new_string would write {character}, which only stands for a byte that cannot be shown. "
                "Edit the text on one side of it at a time."
            )


def _refuse_half_characters(text: FileText, starts: list[int]) -> None:
    """In Shift-JIS, a character's second byte may be that of a backslash or a letter."""
    data = to_bytes(text.raw)
    try:
        data.decode("cp932")
    except UnicodeDecodeError:
        return
    decoder = codecs.getincrementaldecoder("cp932")()
    for before, start in zip([0, *starts], starts, strict=False):
        decoder.decode(to_bytes(text.raw[before:start]))
        if decoder.getstate()[0]:
            line = text.raw.count("\n", 0, start) + 1
            raise InvalidRequest(
                f"The file is not UTF-8, and if it is Shift-JIS, a match in line {line} "
                "starts in the middle of a character. Start old_string earlier, with \ufffd where a read shows it."
            )


def _in_raw(text: FileText, view: ShownText, starts: list[int], splices: list[_Splice]) -> Iterator[_Splice]:
    raw = text.raw
    adapts = view is text.view and "\r\n" in raw
    line_end = -1
    for match in starts:
        for splice in splices:
            start, end, insert = view.to_raw(match + splice.start), view.to_raw(match + splice.end), splice.insert
            assert start is not None and end is not None, "splices never cut a mask"
            if adapts and "\n" in insert:
                if line_end < start:
                    line_end = raw.find("\n", start) % (len(raw) + 1)
                    model = line_end if line_end < len(raw) else raw.rfind("\n")
                    ends_in_crlf = raw.endswith("\r", 0, model)
                insert = insert.replace("\n", "\r\n") if ends_in_crlf else insert
            yield _Splice(start, end, insert)


def _apply(text: FileText, splices: list[_Splice]) -> tuple[str, list[tuple[int, int, int]]]:
    """The new text and, for each secret in it that was there before, its start, end and old start."""
    pieces: list[str] = []
    kept = []
    secrets = text.secrets[::-1]
    at = length = 0
    for start, end, insert in [*splices, _Splice(len(text.raw), len(text.raw), "")]:
        while secrets and secrets[-1].end <= start:
            secret = secrets.pop()
            if secret.start >= at:
                kept.append((secret.start - at + length, secret.end - at + length, secret.start))
        pieces += text.raw[at:start], insert
        at, length = end, length + start - at + len(insert)
    return "".join(pieces), kept


def _refuse_exposure(edited: FileText, kept: list[tuple[int, int, int]]) -> None:
    starts = [secret.start for secret in edited.secrets]
    for start, end, _ in kept:
        index = bisect_right(starts, start) - 1
        if index < 0 or edited.secrets[index].end < end:
            raise Refused(
                "After this edit a masked value would no longer be recognised as a secret, and would show. "
                "Keep the name and quotes around it, or remove the value too."
            )


def _ambiguous(view: str, starts: list[int]) -> str:
    numbers = dict.fromkeys(str(view.count("\n", 0, start) + 1) for start in starts[:_LISTED_MATCHES])
    many = len(starts) > _LISTED_MATCHES
    count = f"more than {_LISTED_MATCHES}" if many else len(starts)
    where = f"{'lines' if len(numbers) > 1 else 'line'} {', '.join(numbers)}{' ...' if many else ''}"
    return f"old_string matches {count} times, at {where}. Add text around it to single one out, or set replace_all."


def _no_match(text: FileText, wanted: str) -> str:
    view = text.view.string
    if not view:
        hint = "The file is empty: write it instead."
    elif text.is_binary:
        hint = "The file is binary, or UTF-16 without a byte-order mark."
    elif wanted in "\n".join(line.rstrip(" \t") for line in view.split("\n")):
        hint = "The lines in the file end in spaces or tabs: include those, or edit one line at a time."
    elif _loosely(wanted) and _loosely(wanted) in _loosely(view):
        hint = "Some text differs from it only in white space, letter case or Unicode form: copy that exactly."
    elif text.has_foreign_bytes and not wanted.isascii():
        hint = "The file is not UTF-8: write \ufffd where a read shows it."
    else:
        hint = "Copy it from a read of the file, without the line numbers."
    if text.secrets:
        hint += " A masked value matches only as its whole mask."
    lines = view.split("\n")
    nearest = _nearest_passage(lines, wanted.strip("\n").split("\n")) or _nearest_lines(lines, wanted)
    return "\n".join([f"old_string was not found. {hint}{' The nearest lines:' if nearest else ''}", *nearest])


def _loosely(text: str) -> str:
    # Composing has quadratic cases on long runs of combining marks, so each word is bounded.
    words = text.casefold().split()
    return "".join(word if len(word) > 1000 else unicodedata.normalize("NFKC", word) for word in words)


def _nearest_passage(lines: list[str], wanted: list[str]) -> list[str]:
    """Where most of several wanted lines stand in their order, from the first that differs."""
    places = {line.strip(): index for index, line in enumerate(wanted) if line.strip()}
    counts = Counter(filter(places.__contains__, map(str.strip, lines)))
    votes: dict[int, float] = {}
    for index, line in enumerate(map(str.strip, lines)):
        if line in places:  # a line that is everywhere, such as a closing brace, says little
            votes[index - places[line]] = votes.get(index - places[line], 0) + 1 / counts[line]
    if len(wanted) < 2 or not votes:
        return []
    start = max(0, max(votes, key=votes.__getitem__))
    found = lines[start : start + len(wanted) + 1]
    same = 1 if found[0].endswith(wanted[0]) else 0
    same += common_prefix(found[same:], wanted[same:]) if same else 0
    first = min(same, len(found) - 1)
    shown = enumerate(found[first : first + _SHOWN_LINES], start + first + 1)
    return [f"{number}\t{line[:_SHOWN_CHARS]}" for number, line in shown]


def _nearest_lines(lines: list[str], wanted: str) -> list[str]:
    numbers = dict(zip(reversed(lines), range(len(lines), 0, -1), strict=True))
    parts = [part for part in wanted.split("\n") if part.strip()]
    probe = next((part for part in parts if part not in numbers), parts[0] if parts else "").strip()[:_SHOWN_CHARS]
    grams = [probe[at : at + 3] for at in range(0, max(1, len(probe) - 2), len(probe) // 16 + 1)]
    likely = heapq.nlargest(30, numbers, key=lambda line: (sum(map(line.__contains__, grams)), -len(line)))
    scored = []
    for line in filter(str.strip, likely):
        start = max(0, line.find(probe[:8]) - 20) if len(line) > _SHOWN_CHARS else 0
        part = line[start : start + _SHOWN_CHARS]
        scored.append((difflib.SequenceMatcher(None, probe, part.strip()).ratio(), -numbers[line], part))
    return [f"{-number}\t{part}" for _, number, part in heapq.nlargest(3, scored)]
