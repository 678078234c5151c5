"""Programs for processes, keys and databases."""

import re

from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.values import Trust, Unknown, may_be_option, trust_of
from shellkeep.gate.verdict import Risk, Use


def ps(call: Invocation) -> None:
    """In the BSD style, with no dash, the letter `e` adds each process's environment."""
    if call.options.has("-E") or any(
        re.fullmatch(r"[aucxwfhlj]*e[aucxwfhlje]*", word) for word in call.options.operands
    ):
        call.rate(Risk.BLOCKED, "would show the environment of other processes")


def pgrep(call: Invocation) -> None:
    if not call.options.has("-a", "-l", "--list-full", "--list-name"):
        call.output = Unknown("", Trust.NUMBER)


def seq(call: Invocation) -> None:
    if all(trust_of(word) <= Trust.INHERITED for word in call.arguments[1:]):
        call.output = Unknown("", Trust.NUMBER)


def kill(call: Invocation) -> None:
    first, *others = call.arguments[1:] or ["-l"]
    if first not in ("-0", "-l", "-L") or any(word.startswith("-") or may_be_option(word) for word in others):
        call.rate(Risk.DESTRUCTIVE, "ends or signals processes")


def ssh_keygen(call: Invocation) -> None:
    makes_key = call.options.has("-t", "-b") or not call.options.flags.keys() - {"-f", "-N", "-C", "-q"}
    for path in call.options.values("-f"):
        call.use(path, Use.CREATE if makes_key else Use.LIST)


def openssl_key(call: Invocation) -> None:
    """These print the private key that they are given, unless told to print only something else."""
    options = call.options
    keeps_it = options.has("-noout", "-pubout", "-export", "-nokeys") and not options.has("-text")
    for path in options.values("-in"):
        call.use(path, Use.LIST if keeps_it else Use.COPY)
