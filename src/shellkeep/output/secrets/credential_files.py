"""The values in a credential file of any usual format."""

import re
from collections.abc import Iterator

from shellkeep.content.text import declared_encoding
from shellkeep.output.secrets.names import is_secret_name
from shellkeep.quoting import to_name, unquote

_ORDINARY = frozenset({"127.0.0.1", "0.0.0.0", "staging"})
_COULD_BE_SECRET = re.compile(r"(?![/~.]|\w+://[^@]*$)(?:(?=.*\d)(?=.*[^\d.:])|.{16}|.+[A-Z])", re.DOTALL)
_SETTING = re.compile(
    r"(?:#\s*|-\s+)?(?:(?:export|readonly|declare -\w+)\s+)?([\w./:@-]{1,256}?)\s*(?:=(?!=*$)|:\s)\s*(.*)"
)
_MOST_FOREIGN_BYTES = 8  # in a line of text in a legacy encoding; one with more is binary


def decode(data: bytes) -> str:
    """Its end may be cut anywhere. NULs go, as they do for whoever reads UTF-16 without a mark as ASCII."""
    mark, encoding = declared_encoding(data)
    body = data[len(mark) :]
    if encoding != "utf-8":
        return body.decode(encoding, "replace")
    return to_name(body.replace(b"\0", b"") if body.count(0) * 3 > len(body) else body)


def values_in(text: str) -> Iterator[str]:
    """All of them, without the names that they go by."""
    return (value for _, value in _entries(text) if value.lower() not in _ORDINARY)


def secrets_in(text: str, *, is_credential_file: bool) -> Iterator[str]:
    """Those that a program's output should lack: not the words, ports and paths that it is configured with."""
    for name, value in _entries(text):
        is_literal_secret = is_secret_name(name) and not re.match(r"\$[({A-Z_]|`", value)
        if is_literal_secret or (is_credential_file and could_be_secret(value)):
            yield value


def could_be_secret(value: str) -> bool:
    """Whether it is more than a word, a number, a path or an address."""
    return bool(_COULD_BE_SECRET.match(value))


def _entries(text: str) -> Iterator[tuple[str, str]]:
    for line in re.split(r"[\r\n\0]+", text):
        line = line.strip().removeprefix("\ufeff")
        if line.startswith("-----") or re.fullmatch(r"[\[\]{},]*|\[.*\]", line) or _is_binary(line):
            continue
        yield from (("password", value) for value in re.findall(r"://[^\s:/@]{0,256}:([^\s@/]+)@", line))
        pairs = re.findall(r'"([^"\\]{1,256})"\s*:\s*"((?>[^"\\]|\\.)*+)"', line) if line[0] in '{["' else []
        setting = _SETTING.fullmatch(line)
        if pairs or setting:
            for name, value in pairs or [setting.groups() if setting else ()]:
                yield from ((name, form) for form in _forms(value))
                if 0 < len(value) < 8 and not pairs and is_secret_name(name):
                    yield name, line  # too short to mask wherever it appears
        elif words := re.findall(r"\b(?:password|account)\s+(\S+)", line):
            yield from (("password", word) for word in words)
        elif not re.fullmatch(r"#.*|[\w.\"-]+:\s*[\[{]?|[\w.-]{1,24}=|(machine|login) \S+", line):
            fields = (field for field in re.split(r"[\s:]+", line) if len(field) >= 16)
            yield from (("", value) for value in (line, *fields, line.rpartition(":")[2].strip("\"'")))


def _is_binary(line: str) -> bool:
    return not line.isascii() and len(re.findall("[\udc80-\udcff\ufffd\0-\b]", line)) > _MOST_FOREIGN_BYTES


def _forms(written: str) -> Iterator[str]:
    """As it stands, as a shell reads it, and the pieces that `cut -d=` leaves."""
    if quoted := re.match(r"""(["'])((?>\\.|(?!\1).)*+)""", written):
        value = quoted[2]
    else:
        yield written
        value = re.split(r"\s#", written, maxsplit=1)[0].rstrip()
    yield value
    if "\\" in written:
        yield unquote(written)
        yield from (line for line in value.split("\\n") if not line.startswith("-----"))
    if "=" in value:
        yield from filter(could_be_secret, value.split("="))
