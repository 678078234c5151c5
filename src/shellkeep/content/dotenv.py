"""A dotenv file's keys, and changes to one value that leave every other byte alone."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from shellkeep.content.text import FileText
from shellkeep.errors import InvalidRequest

KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,255}")
MAX_VALUE_CHARS = 32_768

_QUOTED = r"""'(?>[^'\\]++|\\.)*+'|"(?>[^"\\]++|\\.)*+\""""
_REST = r"(?P<rest>[ \t]*+(?P<comment>\#[^\r\n]*+)?)(?=[\r\n]|\Z)"
_START = re.compile(rf"[ \t]*+(?P<export>export[ \t]++)?(?P<key>{KEY.pattern})[ \t]*+=")
_VALUES = (
    re.compile(r"(?P<value>)(?P<rest>[ \t]++(?P<comment>\#[^\r\n]*+)?|)(?=[\r\n]|\Z)"),
    re.compile(rf"[ \t]*+(?P<value>'[^']*+'|{_QUOTED}){_REST}", re.DOTALL),
    re.compile(rf"[ \t]*+(?P<value>(?>[^ \t\r\n]++|[ \t]++(?![\#\r\n]|\Z))*+){_REST}"),
)
_LINE = re.compile(r"[^\r\n]*+(\r\n?|\n|)")
_BARE = re.compile(r"[A-Za-z0-9_@%+=:,./-]*")
_SECOND_SETTING = re.compile(rf"(?>{_QUOTED}|[^\s='\"])*+[ \t]++(?:export[ \t]++\w++|[A-Z_][A-Z0-9_]*+)=")
_OPENING = re.compile(r"""[`'"({\[]|\\\Z|-----BEGIN""")
_BASE64_LINE = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9]+==?")


class EnvLine(NamedTuple):
    key: str
    written: str
    """The value with its quotes."""
    value_at: int
    line: tuple[int, int]
    """Where it starts and ends, with its line end."""
    comment_at: int | None
    is_exported: bool
    number: int

    @property
    def quote(self) -> str:
        first = self.written[:1]
        return first if len(self.written) > 1 and first in "'\"" and self.written.endswith(first) else ""

    @property
    def value(self) -> str:
        """Without its quotes. Escapes and references stay as they are written."""
        return self.written[1:-1] if self.quote else self.written


class Dotenv:
    def __init__(self, data: bytes) -> None:
        self.text = FileText(data, lambda _: ())
        self.unclear: list[int] = []
        """The numbers of the lines that are no setting, comment or blank, or whose quote is never closed."""
        self.entries = list(self._parse())

    @property
    def values(self) -> dict[str, str]:
        """Of a key that is there twice, the last counts."""
        return {entry.key: entry.value for entry in self.entries}

    def with_value(self, key: str, value: str) -> bytes:
        """Every line of the key gets it, since programs differ on which of two counts."""
        raw, found = self.text.raw, self._to_change(key)
        self.text.require_encodable(value)
        for entry in reversed(found):
            written = _written(value, entry.quote, has_comment=entry.comment_at is not None)
            end = entry.value_at + len(entry.written)
            raw = raw[: entry.value_at] + written + (" " if entry.comment_at == end else "") + raw[end:]
        if not found:
            if not key.isidentifier():
                raise InvalidRequest(f"sh cannot read {key} as a name. Use letters, digits and _ for a new key.")
            line_end = (re.findall(r"\r\n?|\n", raw) or ["\n"])[-1]
            export = "export " if self.entries and all(entry.is_exported for entry in self.entries) else ""
            raw += "" if raw.endswith(("\r", "\n")) or not raw else line_end
            raw += line_end if raw.endswith(f"\\{line_end}") else ""  # or sh would join the two lines
            raw += f"{export}{key}={_written(value, '', has_comment=False)}{line_end}"
        return self.text.encode(raw)

    def without(self, key: str) -> bytes:
        raw = self.text.raw
        for entry in reversed(self._to_change(key)):
            raw = raw[: entry.line[0]] + raw[entry.comment_at or entry.line[1] :]
        return self.text.encode(raw)

    def _to_change(self, key: str) -> list[EnvLine]:
        """Raises if that would take another key along, or leave a part of the old value behind."""
        found, unclear = [entry for entry in self.entries if entry.key == key], set(self.unclear)
        for entry in found:
            if _SECOND_SETTING.match(entry.written):
                raise InvalidRequest(
                    f"To sh, line {entry.number} sets another key beside {key}, which would be lost. "
                    "Ask the user to give each key a line of its own, or to quote the value."
                )
            if not entry.quote and entry.number + 1 in unclear and _OPENING.search(entry.written):
                raise InvalidRequest(
                    f"The value of {key} seems to go on after line {entry.number}, and its end is not clear. "
                    "Ask the user to put it in one pair of quotes."
                )
        return found

    def _parse(self) -> Iterator[EnvLine]:
        raw, at, number = self.text.raw, 0, 1
        while at < len(raw):
            start = _START.match(raw, at)
            value = next(filter(None, (form.match(raw, start.end()) for form in _VALUES))) if start else None
            line = _LINE.match(raw, value.end() if value else at)
            assert line  # every part of the pattern is optional
            # The last line of a key that was pasted without quotes looks like a name with no value.
            if start and value and not _BASE64_LINE.fullmatch(raw, at, value.end()):
                comment_at = value.start("comment") if value["comment"] else None
                span = at, line.end()
                entry = EnvLine(
                    start["key"], value["value"], value.start("value"), span, comment_at, bool(start["export"]), number
                )
                if entry.written.startswith(("'", '"')) and not entry.quote:
                    self.unclear.append(number)
                yield entry
            elif raw[at : line.end()].strip()[:1] not in ("", "#"):
                self.unclear.append(number)
            number += raw.count("\n", at, line.end()) or 1
            at = line.end()


def compare(old: bytes, new: bytes) -> str:
    """Which keys differ between two versions, without a value."""
    before, after = Dotenv(old).values, Dotenv(new).values
    lines = [f"-{key}" for key in before if key not in after]
    lines += [f"{'~' if key in before else '+'}{key}" for key, value in after.items() if before.get(key) != value]
    return "\n".join(["[Keys added (+), removed (-) or changed (~). Values are not shown.]", *lines])


def check_value(value: str) -> None:
    """Raises unless sh, Compose and python-dotenv would all read it back as it is."""
    _written(value, "", has_comment=False)


def _written(value: str, quote: str, *, has_comment: bool) -> str:
    """`quote` is kept if it can hold the value."""
    if len(value) > MAX_VALUE_CHARS:
        raise InvalidRequest(f"The value is over {MAX_VALUE_CHARS:,} characters. Keep it in a file, and set its path.")
    if re.search(r"[\0-\b\n-\x1f\x7f\x85\u2028\u2029]", value):
        raise InvalidRequest(
            "The value holds a line break or another control character, which programs that read dotenv files take "
            "in different ways. Set it as base64, or keep it in a file and set its path."
        )
    if re.search(r"\$\{.*\}", value):
        raise InvalidRequest(
            "The value holds ${...}, which python-dotenv expands even in single quotes, while sh and Compose do not. "
            "Set the finished text instead."
        )
    forms = {
        "": value if _BARE.fullmatch(value) and (value or not has_comment) else None,
        "'": None if re.search(r"'|\\\\|\\\Z", value) else f"'{value}'",
        '"': None if re.search(r"[$`]|\\\Z", value) else '"' + re.sub(r'(["\\])', r"\\\1", value) + '"',
    }
    written = next((form for form in (forms[quote], *forms.values()) if form is not None), None)
    if written is None:
        raise InvalidRequest(
            "No quoting of this value means the same to sh, Compose and python-dotenv: it ends in a backslash, or has "
            "$ or ` together with ' or \\\\. Choose another value, or generate one."
        )
    return written
