"""What a value's own look says: a reference, a placeholder, a word, or something generated."""

import re

from shellkeep.output.secrets.names import words

_REFERENCE = re.compile(
    rb"""
    \\?\$\$?[{(] | \$\$?(?:[A-Z_][A-Z0-9_]*|[A-Za-z_]+|[0-9@*])(?:$|[\s/]|->|[.\[:$])   # shell, PHP
    | \$(?:[a-z]+_\w+|(?:token|pass|password|secret|key)[0-9])$
    | [\^~v]?[0-9]{1,3}\.[0-9]{1,3}\.[0-9x*]{1,3}(?:-[a-z]+[.0-9]*)?$  # the version of a package with such a name
    | \{\{ | \{% | [\#%]\{ | <%  | \{[\w.\[\]'"!:()]*\}  # templates
    | %\( | %[-+\#0-9.]*[srdvqw](?![A-Za-z0-9]) | %\w+%$ | @\w+@$ | __\w+__$
    | <[\w .:/|-]*(?:>|$) | \[[A-Za-z _-]+\]$ | \([a-z ]+\)$  # <your token>, [hidden], (none)
    | \[\^.?$ | .{0,80}?\(\?[:=!P<] | (?:\\?\()?(?:\.|\[\^.{1,8}\]|\\[wSs])\\?[*+](?:\\?\))?\$?$  # regular expressions
    | :?(?:[*xX.\#?_-]|\xe2\x80[\xa2\xa6])+$  # already hidden
    | (?i:your)[-_ ][A-Za-z_ -]+$
    | (?:~|\.\.?)/ | (?:/[a-z_.][a-z0-9_.-]*){2,}/?$ | [a-z][a-z0-9+]*://  # where it is kept
    | .*?\$(?:\{\w+[}:]|\([a-z][\w./-]*[ )])  # built from a variable or a command
    | [\w./-]+\.(?:pem|key|crt|p12|txt|json)$
    | arn:aws | ENC\[ | !(?:Ref|Sub|GetAtt|ImportValue|Join|vault|secret|env_var)(?:\s|$)
    """,
    re.VERBOSE,
)
_LITERALS = words(
    "none null nil undefined true false yes no on off empty unset n/a na optional required redacted hidden masked "
    "filtered enabled disabled inherit include omit same-origin"
)
_PROSE = words(
    "a an the to of is are was be been for if in on or and not no with from that this it as by your you must should "
    "can cannot will has have use used using see please enter try again invalid incorrect wrong missing required "
    "expired failed failure error denied unchanged changed updated found set ok accepted optional default string "
    "password token secret key files compat systemd authentication option options flag argument value here when "
    "instead passwd hashed read write refresh"
)
_TYPES = words(
    "str string bytes int integer bool boolean float any text object dict list number char varchar unknown value "
    "secretstr secretbytes secretstring stringarray strings"
)
_CASE_CHANGE = re.compile(rb"[a-z][A-Z]")
_REGEX = re.compile(rb"0-9|a-z|A-Z")
_DIGIT = re.compile(rb"[0-9]")
_LETTER = re.compile(rb"[A-Za-z]")


def is_stand_in(value: bytes) -> bool:
    """Whether the value names, hides or lacks the secret instead of being it."""
    return not value or b"[REDACTED" in value or _lower(value) in _LITERALS or bool(_REFERENCE.match(value))


def is_prose(value: bytes) -> bool:
    """Whether the value is a word or phrase of the kind that messages and manuals put after `password:`."""
    parts = [word.strip(".,:;!?()") for word in map(_lower, value.split())]
    if not parts or looks_generated(value.split()[0]):
        return False
    if len(parts) == 1:
        return parts[0] in _PROSE
    common = _PROSE.intersection(parts) - {"secret"}
    if value[:1].isupper():
        return len(common) > has_digit(value)
    return parts[0] in common - {"a"} or len(common - {"password", "token", "key"}) >= 2


def is_type(value: bytes) -> bool:
    return _lower(value).rstrip("?") in _TYPES


def is_metavariable(value: bytes) -> bool:
    """Whether the value looks like the PASSWORD of a usage line."""
    return value.isupper() and value.replace(b"_", b"").replace(b"-", b"").isalpha()


def has_digit(value: bytes) -> bool:
    return bool(_DIGIT.search(value))


def looks_generated(value: bytes, at_least: int = 6) -> bool:
    """Whether the value mixes letters with digits, or changes case more often than a name does."""
    if len(value) < at_least or b" " in value or _REGEX.search(value):
        return False
    if has_digit(value):
        return (len(value) >= 16 and value.isdigit()) or bool(_LETTER.search(value))
    return len(value) >= 12 and len(_CASE_CHANGE.findall(value)) * 6 > len(value)


def _lower(value: bytes) -> str:
    return value.lower().decode("latin-1")
