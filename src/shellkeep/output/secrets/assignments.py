"""Secrets assigned to a telling name, in env, YAML, JSON, INI, query strings and source code.

The hard part is what to leave: `token = lexer.next()` and `password: str` have the same form as a secret.
A value is judged by a window of bounded size, so a line full of assignments costs linear time.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from shellkeep.output.patterns import Match
from shellkeep.output.secrets import values
from shellkeep.output.secrets.names import NAME_END, Naming, name_before, naming, split_name

_WINDOW = 256

_OPERATOR = r"""(?:\\?["'])?\]?(?:: [A-Za-z]+(?:\[\w+\]| \| None)? = |[ \t]*(?:=>|[:?]?=|:))[ \t]*"""
PATTERN = rf"{NAME_END}({_OPERATOR})[^\s=:][^\s]"
BARE_NAME = r"\b(?:PASS|AUTH|KEY)(=)\S\S"  # with a colon, these are a test runner's words

# How far a value reaches.
_OPENING_QUOTE = re.compile(rb"""[bru@]?(?:""|''|)(\\?"|')(?!["'])""")
_QUOTED = {
    b'\\"': re.compile(rb'(?>[^"\\\r\n]++|\\[^"\r\n])*+'),
    b'"': re.compile(rb'(?>[^"\\\r\n]++|\\[^\r\n])*+'),
    b"'": re.compile(rb"(?>[^'\\\r\n]++|\\[^\r\n]?|''(?!'))*+"),
}
_WORD = re.compile(rb"[^\s\x00]*+")
_FIELD = re.compile(rb"""(?>[^\s\x00"'`&;,\\]++|[&;,](?![\w.-]{1,40}=|[\s"'&;]|$)|\\(?![nr"])|["'](?=\w))*+""")
_REST_OF_LINE = re.compile(rb"(?>[^\s\x00]++|[ \t]++(?![#;\s]|//|[\w.-]{1,40}[=:]|$))*+")
_CHAINED = re.compile(rb"\S*?(?:[;&][\w.-]{1,40}=|;(?:\s|$))")

# What may stand before a key that opens its line: a list dash, a diff sign, or the prefix of grep, cat -n or a log.
_LINE_START = re.compile(rb"""(?:\S+[:-]\d+[:-]|[^\s:./]*[./][^\s:]*:|\s*\d+[\t:]|\S+ +\| |[-+#;])?(\s*)(?:- )?["']?""")
_LIST_ITEM = re.compile(rb"""(?:^\s*|^\s*- |\[|(?<!-c)["'], ?)\\?["']\Z""")
_STATEMENT = re.compile(rb"\s*(?:if|elif|else|for|while|with|def|case|lambda|except|class|return)\b")
_IDENTIFIER = re.compile(rb"[&*@:!]{0,2}[A-Za-z_]\w*+(?:\$[0-9]\b)?(?>(?:\??\.|::|->)[A-Za-z_]\w*+)*+")
_ARGUMENT_END = re.compile(rb"[!?]?[)\]}]*(?:[,;)\]}]|\):)(?:\s|$)")
_EXPRESSION = re.compile(
    rb"""
    [&*!]?[A-Za-z_](?>[\w.:>-]|\$[0-9]\b)*+!?(?: \((?:[)${]|\w?["']|[\w.*]*(?:[ ,()=\[]|$))  # a call
                                 | \[(?:["'\]:-]|[\w.]*(?:[ ,:\[\]]|$)) | <[A-Za-z&][\w&, <]*> | \{(?:\}|$) )
    | [(\[{`](?![^\s"',]*[0-9][^\s"',)\]}]*$) | f["'] | [bru]?(?:""|'') | [|>][-+]?$ | [-+*/%<>|&\\]+(?:\s|$)
    | [\w.]+\ \|\ [A-Za-z_] | 0x0[0-9A-Fa-f]{1,7}\b | \w+\)+\.\w+\(  # a union of types, a flag, the end of a call
    | (?:![01]|null|[0-9]{1,3}(?=\})|[\w$]{1,2}(?=,\w+:)|\w\.\w+\[[\w+-]+\])[,;)}]  # minified code
    | (?:await|new|not|lambda|yield|function|async|typeof|if|match|try|raise|return)\s
    | [\w.]+\ (?:[-+*/%|?=<>&]+|or|and|if|as|in|is|for)\ (?:[\w.]+[.(\[_]|["'(\[]|None|null|[\w.]+,?(?:$|\ +\#))
    """,
    re.VERBOSE,
)
_NUMBERED_NAME = re.compile(rb"(?:[a-z]+[0-9]{0,2}_)+[a-z]*[0-9]{0,2}|(?:pass(?:word|wd)?|token|secret|key|arg)[0-9]")
_CAMEL_NAME = re.compile(rb"_?[a-z]+(?:[A-Z][a-z]+)+[0-9]?")
_WORDY_NAME = re.compile(rb"_*(?>[A-Z]?[a-z]{2,}+[0-9]?_?|[A-Z]{2,}[0-9]?_?){2,}+(?:\$[0-9])?")
_PRIVATE_NAME = re.compile(rb"(?:_[a-z]+)+")
_SIGNATURE = re.compile(rb"\s*(?:async )?def \w+\(")
_BOASTS = ("my", "super", "very", "top")  # as in `mySecret`, which is a poor password and not a variable
_TYPE_ENDINGS = (b"Str", b"String", b"Type", b"Types", b"Token", b"Key", b"Field", b"Bytes")


class _Key(NamedTuple):
    before: bytes  # the rest of its line, up to the name
    name: str
    operator: bytes
    named: Naming
    indent: bytes | None  # None unless the key opens its line

    @property
    def is_setting(self) -> bool:
        """Whether this is an environment variable or a flag, where a bare word is text and not a variable."""
        return self.name.isupper() or self.name.startswith("-")


def locate(data: bytes, match: Match) -> Iterator[tuple[int, int, str]]:
    name_end, start = match.span(1)
    before, name = name_before(data, name_end)
    if not (named := naming(name)) or before.endswith((b"${", b"[REDACTED:")):
        return
    if data.startswith(b": ", name_end) and b"=" not in data[name_end:start] and _SIGNATURE.match(before):
        return
    opening = _LINE_START.fullmatch(before) if len(before) < _WINDOW // 2 else None
    key = _Key(before, name, data[name_end:start], named, opening[1] if opening else None)
    if quote := _OPENING_QUOTE.match(data, start):
        start, extent = quote.end(), _QUOTED[quote[1]]
        # In `input("Password: ")`, the quote ends a string.
        if quote[1] not in key.operator and before.count(quote[1]) % 2 and not data[start : start + 1].isalnum():
            return
        if _is_secret_literal(_peek(extent, data, start), key):
            yield start, _end(extent, data, start), named.kind
        return
    extent = _extent(key, data, start)
    value = _peek(extent, data, start)
    if key.operator == b"=" and (key.is_setting or before.endswith((b'"', b"'", b"?", b"&"))):
        secret = _is_secret_setting(value, key)
    else:
        secret = _is_secret_word(value, data[start : start + _WINDOW].partition(b"\n")[0].rstrip(), key)
    if secret:
        value = data[start : _end(extent, data, start)]
        if extent is _FIELD or b'"' in key.operator:
            value = _without_closers(value)
        yield start, start + len(value), named.kind


def _extent(key: _Key, data: bytes, start: int) -> re.Pattern[bytes]:
    if key.operator == b"=" and key.name.isupper():
        if _LIST_ITEM.search(key.before[-40:]):  # "NAME=value", as docker inspect lists the environment
            return next(extent for quote, extent in _QUOTED.items() if key.before.endswith(quote))
        if key.indent is not None and not _CHAINED.match(data, start, start + _WINDOW):
            return _WORD
    in_string = key.before.endswith((b'"', b"'")) and key.operator[0] not in b"\"'"
    return _REST_OF_LINE if key.indent is not None and key.operator[-1] in b" \t" and not in_string else _FIELD


def _end(extent: re.Pattern[bytes], data: bytes, start: int, limit: int | None = None) -> int:
    found = extent.match(data, start, len(data) if limit is None else limit)
    return found.end() if found else start


def _peek(extent: re.Pattern[bytes], data: bytes, start: int) -> bytes:
    return data[start : _end(extent, data, start, start + _WINDOW)]


def _without_closers(value: bytes) -> bytes:
    """Leave out the brackets and commas that belong to the text around the value."""
    bare = value.rstrip(b")]},")
    return value if b"(" in bare or b"[" in bare or b"{" in bare else bare


def _is_secret_literal(value: bytes, key: _Key) -> bool:
    if values.is_stand_in(value) or (b" " in value and values.is_prose(value)):
        return False
    if key.operator == b"=" and key.is_setting:
        return _is_secret_setting(value, key)
    if _PRIVATE_NAME.fullmatch(value) or value.endswith(rb"\0"):  # a name, or a file format's magic
        return False
    if key.named.certain or (key.name.isupper() and key.name[0] != "_" and key.name.endswith(("TOKEN", "PASS"))):
        short = len(value.decode(errors="replace")) < (3 if key.named.certain else 8)
        return not (short or values.is_type(value) or _repeats(value, key.name) or _is_variable_name(value))
    return _is_opaque(value, key)


def _is_opaque(value: bytes, key: _Key) -> bool:
    """Judge text after a name that is only sometimes a secret's."""
    if key.name.endswith("_PAT") and not value.replace(b"_", b"").replace(b"-", b"").isalnum():
        return False  # a pattern, and not a personal access token
    if _CAMEL_NAME.fullmatch(value) and not values.looks_generated(value, 8):
        return False
    letters = value.replace(b"-", b"") if key.named.kind == "token" else value
    return values.looks_generated(value, 8) or (len(letters) >= 16 and letters.isalnum())


def _is_secret_setting(value: bytes, key: _Key) -> bool:
    if values.is_stand_in(value) or values.is_stand_in(_without_closers(value)):
        return False
    if value.startswith((b"`", b"os.environ", b"os.getenv", b"process.env", b"settings.", b"self.")):
        return False
    if value.endswith((b")", b"]", b"(")) and not values.has_digit(value) and _EXPRESSION.match(value):
        return False
    if key.name.startswith("-") and (values.is_type(value) or values.is_metavariable(value)):
        return False
    if value.isdigit():
        return _is_secret_number(value, key)
    if key.named.certain or values.looks_generated(value, 8):
        return True
    least = {"password": 3, "token": 6}.get(key.named.kind, 12)
    return key.is_setting and key.name != "KEY" and len(value) >= least


def _is_secret_number(value: bytes, key: _Key) -> bool:
    if key.operator == b" = " and key.named.kind == "token":
        return len(value) >= 12  # a constant's number
    return len(value) >= (4 if key.named.certain else 6 if key.named.kind == "password" else 12)


def _is_secret_word(value: bytes, rest: bytes, key: _Key) -> bool:
    """Judge an unquoted value that may as well be code or prose. `rest` runs on to the end of the line."""
    identifier = _IDENTIFIER.match(rest)
    listed = bool(identifier and _ARGUMENT_END.match(rest, identifier.end()))
    bare = identifier[0] if identifier and listed else _without_closers(value).rstrip(b";")
    if values.is_stand_in(bare) or values.is_stand_in(value) or values.is_type(bare) or _EXPRESSION.match(rest):
        return False
    if _PRIVATE_NAME.fullmatch(bare) and key.operator != b"=":
        return False
    if listed and _is_program_name(bare, rest[len(bare) :], key):
        return False
    if key.operator == b":" and (key.before.endswith((b"/", b":")) or not values.looks_generated(bare)):
        return False  # a path, an ARN or a scope
    if b" " in bare:
        return (key.named.certain or key.name.isupper()) and not values.is_prose(bare)
    if bare.replace(b".", b"").lstrip(b"-").isdigit():
        return bare.isdigit() and _is_secret_number(bare, key)
    in_yaml = key.indent is not None and key.operator.strip() == b":" and bare == rest.partition(b" #")[0].rstrip()
    if not identifier or identifier[0] != bare:
        if in_yaml and key.name.isupper():
            return _is_secret_setting(bare, key)
        return len(bare) >= 4 and not values.is_prose(bare) if key.named.certain else _is_opaque(bare, key)
    if b"." in bare or b"::" in bare or b"->" in bare:
        return _is_secret_with_dots(bare, key, surely_data=in_yaml or (key.operator == b"=" and not listed))
    if in_yaml and key.name.isupper():
        return _is_secret_setting(bare, key) and not bare.startswith((b"*", b"&"))
    if bare[:1].isupper() and bare.endswith(_TYPE_ENDINGS) and b":" in key.operator:
        return False
    if values.looks_generated(bare, 6 if key.named.certain else 8):
        in_config = in_yaml or (key.named.certain and not listed and (key.indent == b"" or key.operator == b"="))
        return in_config or not _NUMBERED_NAME.fullmatch(bare)
    return key.named.certain and not listed and _is_lone_word(bare, rest[len(bare) :], key, in_yaml=in_yaml)


def _is_program_name(word: bytes, after: bytes, key: _Key) -> bool:
    """Tell `exports.MD5Password = MD5Password;` and `password: hashed2,` from values, which may have digits too."""
    if key.operator == b" = " and after.startswith(b";"):
        return bool(_WORDY_NAME.fullmatch(word))
    return key.operator == b": " and bool(_CAMEL_NAME.fullmatch(word))


def _is_secret_with_dots(value: bytes, key: _Key, *, surely_data: bool) -> bool:
    """Tell `my.s3cret` from `config.db_password`."""
    parts = value.split(b".")
    if parts[0] in (b"self", b"this") or naming(parts[-1].decode()) or b"::" in value or b"->" in value:
        return False
    if surely_data and key.name.isupper() and parts[0] not in (b"os", b"process", b"env", b"config", b"settings"):
        return _is_secret_setting(value, key)
    least = 4 if key.named.certain and (surely_data or key.indent == b"") else 16
    return any(values.looks_generated(part, least) and not _NUMBERED_NAME.fullmatch(part) for part in parts)


def _is_lone_word(word: bytes, after: bytes, key: _Key, *, in_yaml: bool) -> bool:
    """Judge a plain word after a name that is surely a secret's. Only its surroundings tell it from a variable."""
    if len(word) < 4 or not word[:1].isalpha() or _STATEMENT.match(key.before):
        return False
    if word == b"secret" and key.named.kind != "secret":
        return key.operator != b" = " or key.indent == b""
    if _repeats(word, key.name) or values.is_prose(word):
        return False
    parts = split_name(word.decode())
    compound = len(parts) > 1
    if in_yaml:  # or a field of a class, or the last of an object
        names_a_field = parts[-1] in ("string", "mgr", "manager", *split_name(key.name)) and parts[0] not in _BOASTS
        return not (key.indent and compound and word.isalpha() and names_a_field)
    if key.operator == b"=":
        return not (compound and (key.before.endswith((b"(", b", ")) or key.before.isspace()))
    closes_string = after[:1] in b"\"'" and key.before.endswith(after[:1])
    if not closes_string and not after.startswith((b" #", b" ;")):
        return False
    if key.operator.strip() == b":":
        return not compound
    names_a_secret = parts[-1] in split_name(key.name) and parts[0] not in _BOASTS
    if key.indent is None or (compound and (names_a_secret or word.isupper())):
        return False
    return not key.indent or (len(word) >= 12 and not compound)


def _repeats(value: bytes, name: str) -> bool:
    """Whether the value only says the name again, as in `password=password` or `API_KEY = "api_key"`."""
    if not value.replace(b"_", b"").replace(b"-", b"").isalpha():
        return False
    said = split_name(value.decode())
    return split_name(name)[-len(said) :] == said


def _is_variable_name(value: bytes) -> bool:
    """Whether the value is the name under which a secret is kept, such as "DB_PASSWORD" or "X-Api-Key"."""
    shaped = (value.isupper() and b"_" in value) or value.startswith(b"X-")
    return shaped and not values.has_digit(value) and naming(value.decode("latin-1")) is not None
