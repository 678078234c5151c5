"""Secrets assigned to a telling name, in env, YAML, JSON, INI, query strings and source code.

The hard part is what to leave: `token = lexer.next()` and `password: str` have the same form as a secret.
A value is judged by a window of bounded size, so a line full of assignments costs linear time.
"""

import re
from collections.abc import Iterator

from shellkeep.output.patterns import Match
from shellkeep.output.secrets import values
from shellkeep.output.secrets.names import KEY_QUALIFIERS, Naming, naming, split_name

_WINDOW = 256

NAME_END = (
    r"(?:(?i:pass(?:word|wd|phrase|code)|secret|token|credentials?|(?:ssh|db|require)pass|masterauth"
    rf"|(?:{'|'.join(sorted(KEY_QUALIFIERS))})[_.-]?key|[_.-](?:pass|pwd?|psk|auth|salt|pepper))"
    r"|\b(?:pass|[Pp]wd|psk|auth)|[a-z](?:Pass|Pwd)|_(?:KEY|PAT|CREDS))"
    r"(?:_[A-Z0-9_]+|[_-]?(?:[0-9]+|(?i:key|(?:key[_-]?)?base|value|data|hash|string|prod|dev|old|new|confirmation)))?"
)
_OPERATOR = r"""(?:\\?["'])?\]?(?:[ \t]*(?:=>|[:?]?=|:)|: [A-Za-z]+ =)[ \t]*"""
PATTERN = rf"{NAME_END}({_OPERATOR})[^\s=:][^\s]"

NAME_BYTES = bytes(byte for byte in range(128) if chr(byte).isalnum()) + b"_.-"
_OPENING_QUOTE = re.compile(rb"""(?:[bru]|@)?(\\?"(?:"")?|'(?:'')?)""")
_QUOTED = {
    b'"': re.compile(rb'(?:[^"\\\r\n]++|\\[^\r\n])*+'),
    b"'": re.compile(rb"(?:[^'\\\r\n]++|\\[^\r\n]?|'')*+"),
    b'\\"': re.compile(rb'(?:[^"\\\r\n]++|\\[^"\r\n])*+'),
}
_WORD = re.compile(rb"[^\s\x00]*+")
_FIELD = re.compile(rb"""(?:[^\s\x00"'`&;,\\]++|[&;,](?![\w.-]{1,40}=|[\s"'&;]|$)|\\(?![nr"])|["'](?=\w))*+""")
_REST_OF_LINE = re.compile(rb"(?:[^\s\x00]++|[ \t]++(?![#;\s]|//|[\w.-]{1,40}[=:]|$))*+")
# What may stand before a key that opens its line: a list dash, a diff sign, or the prefix of grep, cat -n or a log.
_LINE_START = re.compile(rb"(?:\S+[:-]\d+[:-]|[^\s:]*[./][^\s:]*:|\s*\d+\t|\S+ +\| |[-+#;])?(\s*)(?:- )?[\"']?")
_STATEMENT = re.compile(rb"\s*(?:if|elif|else|for|while|with|def|case|lambda|except|class|return)\b")
_IDENTIFIER = re.compile(rb"[&*@:!]{0,2}[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*[!?]?")
_EXPRESSION = re.compile(
    rb"""[&*!]?[A-Za-z_][\w.:>-]*!?(?:\((?:[)"'$]|[\w.*]*(?:[ ,()=\[]|$))|\[(?:["'\]:-]|[\w.]*(?:[ ,:\[\]]|$))|<[A-Za-z&]|\{)"""
    rb"""|[(\[{`](?![^\s"',]*[0-9][^\s"',)\]}]*$)|f["']|[|>][-+]?$|[-+*/%<>|&\\]+(?:\s|$)"""
    rb"""|(?:await|new|not|lambda|yield|function|async|typeof|if|match|try|raise|return)\s"""
    rb"""|[\w.]+ (?:[-+*/%|?=<>&]+|or|and|if|as|in|is|for) """
)


def locate(data: bytes, match: Match) -> Iterator[tuple[int, int, str]]:
    name_end, start = match.span(1)
    line = data[max(0, name_end - _WINDOW) : name_end].rpartition(b"\n")[2]
    before = line.rstrip(NAME_BYTES)
    name = line[len(before) :].decode()
    if not (named := naming(name)) or before.endswith(b"${"):
        return
    operator = data[name_end:start]
    quote = _OPENING_QUOTE.match(data, start)
    enclosing = next((mark for mark in _QUOTED if before.endswith(mark)), b"") if operator[0] not in b"\"'\\" else b""
    if before.endswith(b'\\"') and enclosing:
        enclosing = b'\\"'
    if quote:
        if _closes_a_string(before, operator, quote[1]):
            return
        start = quote.end()
        extent = _QUOTED[quote[1] if len(quote[1]) < 3 else quote[1][:1]]
        if not _is_secret_literal(_peek(extent, data, start), name, named):
            return
    else:
        opening = _LINE_START.fullmatch(before)
        if operator == b"=" and (name.isupper() or name.startswith("-") or enclosing):
            whole_word = opening and name.isupper() and not _CHAINED.match(data, start, start + _WINDOW)
            extent = _QUOTED[enclosing] if enclosing and name.isupper() else _WORD if whole_word else _FIELD
            secret = _is_secret_setting(_peek(extent, data, start), name, named)
        else:
            extent = _REST_OF_LINE if opening and operator.endswith((b" ", b"\t")) and not enclosing else _FIELD
            secret = _is_secret_word(
                _peek(extent, data, start), data[start : start + _WINDOW], before, name, operator, named
            )
        if not secret:
            return
    end = _end(extent, data, start)
    if not quote and (extent is _FIELD or (extent is _REST_OF_LINE and b'"' in operator)):
        end = start + len(_without_closers(data[start:end]))
    yield start, end, named.kind


_CHAINED = re.compile(rb"\S*?(?:[;&][\w.-]{1,40}=|;[ \t])")


def _end(extent: re.Pattern[bytes], data: bytes, start: int, limit: int | None = None) -> int:
    found = extent.match(data, start, len(data) if limit is None else limit)
    return found.end() if found else start


def _peek(extent: re.Pattern[bytes], data: bytes, start: int) -> bytes:
    return data[start : _end(extent, data, start, start + _WINDOW)]


def _without_closers(value: bytes) -> bytes:
    """Leave out the brackets and commas that belong to the text around the value."""
    bare = value.rstrip(b")]},")
    return value if any(opener in bare for opener in b"([{") else bare


def _closes_a_string(before: bytes, operator: bytes, quote: bytes) -> bool:
    """Whether the quote ends a string that the name is in, as in `input("Password: ")`."""
    return quote not in operator and before.count(quote) % 2 == 1


def _is_secret_literal(value: bytes, name: str, named: Naming) -> bool:
    if values.is_stand_in(value) or _repeats(value, name) or (b" " in value and values.is_prose(value)):
        return False
    if named.certain:
        return len(value) >= 3 and not values.is_type(value) and not _is_variable_name(value)
    return values.looks_generated(value, 8) or (len(value) >= 16 and value.isalnum()) or _is_shouted(value, name, named)


def _is_secret_setting(value: bytes, name: str, named: Naming) -> bool:
    """Judge `NAME=value` and `--name=value`, where a bare word is text and not a variable."""
    if values.is_stand_in(_without_closers(value)) or values.is_stand_in(value) or value.startswith(b"`"):
        return False
    if value.endswith((b")", b"]", b"(")) and _EXPRESSION.match(value) and not values.has_digit(value):
        return False
    if name.startswith("-") and (values.is_type(value) or (value.isupper() and not values.has_digit(value))):
        return False  # a usage line
    if value.startswith((b"os.environ", b"os.getenv", b"process.env", b"settings.", b"self.")):
        return False
    if named.certain:
        return not value.isdigit() or len(value) >= 4
    return values.looks_generated(value, 8) or _is_shouted(value, name, named)


def _is_secret_word(value: bytes, rest: bytes, before: bytes, name: str, operator: bytes, named: Naming) -> bool:
    """Judge an unquoted value that may as well be code or prose."""
    rest = rest.partition(b"\n")[0].rstrip()
    bare = _without_closers(value).rstrip(b";")
    if values.is_stand_in(bare) or values.is_stand_in(value) or values.is_type(bare) or _EXPRESSION.match(rest):
        return False
    if operator == b":" and (before.endswith((b"/", b":")) or not values.looks_generated(bare)):
        return False  # a path, an ARN or a scope
    opening = _LINE_START.fullmatch(before)
    if b" " in bare:
        return (named.certain or name.isupper()) and not values.is_prose(bare) and b", " not in bare
    if bare.replace(b".", b"").lstrip(b"-").isdigit():
        return len(bare) >= (4 if named.certain and named.kind == "password" else 8 if named.certain else 16)
    in_yaml = opening is not None and operator.strip() == b":" and bare == rest.partition(b" #")[0].rstrip()
    if in_yaml and name.isupper() and name != "PASS":
        return _is_secret_setting(bare, name, named) and not _is_dotted_name(bare)
    if not named.certain:
        return values.looks_generated(bare, 8) and not _is_dotted_name(bare) and not _is_numbered_name(bare)
    if not _IDENTIFIER.fullmatch(bare):
        return len(bare) >= 4 and not values.is_prose(bare)
    if _is_dotted_name(bare) or _repeats(bare, name):
        return False
    if values.looks_generated(bare):
        return in_yaml or not _is_numbered_name(bare) or (bare == rest and not (opening and opening[1]))
    return _is_lone_word(bare, rest, before, operator, in_yaml)


def _is_lone_word(word: bytes, rest: bytes, before: bytes, operator: bytes, in_yaml: bool) -> bool:
    """Judge a plain word after a name that is surely a secret's. Only its surroundings tell it from a variable."""
    after = rest[len(word) :]
    compound = len(split_name(word.decode())) > 1 or word.startswith((b"_", b"*", b"&", b"@", b":"))
    if len(word) < 4 or after.startswith((b",", b")", b"}", b"]")) or _STATEMENT.match(before):
        return False
    if word != b"secret" and values.is_prose(word):
        return False
    if in_yaml:
        return not word.startswith((b"*", b"&")) and not (word[:1].isupper() and word.endswith(_TYPE_ENDINGS))
    if operator == b"=":
        return not (compound and (before.endswith((b"(", b", ")) or before.isspace()))
    if after and not after.startswith((b" #", b" ;")):
        return False
    if b":" in operator:
        return not compound
    opening = _LINE_START.fullmatch(before)
    if not opening or (compound and (naming(word.decode()) or word.isupper())):
        return False
    return not opening[1] or (len(word) >= 12 and not compound)


_TYPE_ENDINGS = (b"Str", b"String", b"Type", b"Token", b"Key", b"Field", b"Bytes")


def _repeats(value: bytes, name: str) -> bool:
    """Whether the value only says the name again, as in `password=password` or `API_KEY = "api_key"`."""
    said = split_name(value.decode("latin-1"))
    return (
        bool(said)
        and not values.has_digit(value)
        and split_name(name)[-len(said) :] == said
        and value.strip(NAME_BYTES) == b""
    )


def _is_variable_name(value: bytes) -> bool:
    """Whether the value is the name under which a secret is kept, such as "DB_PASSWORD" or "X-Api-Key"."""
    shaped = (value.isupper() and b"_" in value) or value.startswith(b"X-")
    return shaped and not values.has_digit(value) and naming(value.decode("latin-1")) is not None


def _is_shouted(value: bytes, name: str, named: Naming) -> bool:
    """Variables and flags such as NPM_TOKEN and --token hold secrets, whatever `token` means in code."""
    if not (name.isupper() or name.startswith("-")) or value.isdigit():
        return False
    return len(value) >= {"password": 3, "token": 6}.get(named.kind, 16)


def _is_dotted_name(value: bytes) -> bool:
    if not _IDENTIFIER.fullmatch(value) or not any(mark in value for mark in (b".", b"::", b"->")):
        return False
    return value.startswith((b"self.", b"this.")) or all(
        not values.looks_generated(part) or _is_numbered_name(part) for part in value.split(b".")
    )


_NUMBERED_NAME = re.compile(
    rb"(?i)(?:[a-z]+[0-9]{0,2}_)+[a-z]*[0-9]{0,2}|(?:pass(?:word|wd)?|token|secret|key|arg)[0-9]"
)


def _is_numbered_name(value: bytes) -> bool:
    """Whether the digits are those of a name such as `oauth2_token` or `password1`."""
    return bool(_NUMBERED_NAME.fullmatch(value))
