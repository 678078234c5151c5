"""The output of a secret store or a credential helper, where a secret may have no form and no name."""

import re
from collections.abc import Iterator

from shellkeep.output.secrets.names import words
from shellkeep.output.text import Span

_LINE = re.compile(rb"[^\s][^\r\n]*+")
_STRUCTURE = re.compile(rb"[-\s{}\[\],]*+|[|>][-+]?")
# A bare secret may hold `:` or `=` too, so only the forms of YAML, JSON, dotenv and git count as having a key.
_KEYED = re.compile(
    rb"""(?:- )?(?:"([\w./ -]{1,253})" ?: *|([A-Za-z.][\w./-]{0,252}):(?: +|$)"""
    rb"""|(?:export )?([A-Z]+(?:_[A-Z0-9]+)+|protocol|host|username|password)=)"""
)
_QUOTED = re.compile(rb"""(["'])(.*)\1,?""")
_ABOUT_THE_SECRET = words(
    "apiversion kind name namespace type uid resourceversion creationtimestamp immutable arn version versionid "
    "createddate lastmodifieddate datatype expiration expirationtimestamp protocol host serverurl"
)


def stored_values(data: bytes) -> Iterator[Span]:
    """Every value, but for those that only say which secret it is. Keys and structure show."""
    for line in _LINE.finditer(data):
        start, end = line.start(), line.start() + len(line[0].rstrip())
        if keyed := _KEYED.match(data, start, end):
            start = keyed.end()
            if keyed[keyed.lastindex or 0].lower().decode() in _ABOUT_THE_SECRET:
                continue
        if not _STRUCTURE.fullmatch(data, start, end):
            quoted = _QUOTED.fullmatch(data, start, end)
            yield *(quoted.span(2) if quoted else (start, end)), "secret"
