"""Whether a command with a given verdict is refused, waits for a yes, or runs. Pure."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from shellkeep.gate.advice import advice
from shellkeep.gate.analysis.invocation import SYSTEM_FOLDERS
from shellkeep.gate.standing import EVERY_HOST, NO_ORDERS, Grant, Standing
from shellkeep.gate.verdict import Part, Remote, Risk, Verdict
from shellkeep.quoting import split_words

if TYPE_CHECKING:
    from shellkeep.settings import AskBefore, HostSettings, Settings

Words = tuple[str, ...]

_STRICTEST_FIRST: tuple[AskBefore, ...] = ("changes", "destructive", "never")
_SHORT_FLAGS = re.compile(r"-[A-Za-z]+")
_BECOME_ROOT = frozenset(("sudo", "sudoedit", "sudo-rs", "doas", "su", "runuser", "pkexec", "run0"))


@dataclass(frozen=True)
class Allow:
    by: str | None = None
    """What stands in for a yes, if one was needed."""
    previewed: bool = False
    request: str | None = None
    who: str | None = None
    grant: str | None = None


@dataclass(frozen=True)
class Ask:
    """It waits for a yes."""


@dataclass(frozen=True)
class Refuse:
    reason: str


@dataclass(frozen=True)
class Invalid:
    """There is nothing that could be judged, so nothing may run."""

    complaint: str


Decision = Allow | Ask | Refuse | Invalid


@dataclass(frozen=True)
class Rules:
    """What applies to one host, and to one session there."""

    host: str
    operator_ask: AskBefore | None
    default_ask: AskBefore
    read_only: bool
    allow: tuple[Words, ...]
    deny: tuple[Words, ...]
    only_programs: frozenset[str] | None = None
    never_programs: frozenset[str] = frozenset()
    granted_as: frozenset[str] = frozenset()
    """Its name and that name's groups. Under another name it may be another account."""
    paused_as: frozenset[str] = frozenset()
    """Every name and group that leads to it, in lower case."""
    basis: Rules | None = field(default=None, compare=False, repr=False)
    """The host's own, from which a tool or a session made these."""

    @classmethod
    def for_host(cls, name: str, settings: Settings, tables: Sequence[HostSettings], names: Iterable[str] = ()) -> Self:
        """`tables` are the configured hosts that this one is, and `names` theirs. The strictest of each rule holds."""
        asks = [table.ask or settings.ask for table in tables] or [settings.ask]
        allowed = set.intersection(*(set(table.allow) for table in tables)) if tables else set()
        # A table that sets no `ask` stands for "changes", which a laxer table for the same host must not lower.
        strictest = min((ask or "changes" for ask in asks), key=_STRICTEST_FIRST.index) if any(asks) else None

        def with_groups(host: str) -> list[str]:
            groups = settings.hosts[host].groups if host in settings.hosts else []
            return [host, *(f"@{group.lower()}" for group in groups)]

        own = cls(
            host=name,
            operator_ask=strictest,
            default_ask="changes" if tables else "destructive",
            read_only=settings.read_only or any(table.read_only for table in tables),
            allow=_as_words([*settings.allow, *allowed]),
            deny=_as_words([*settings.deny, *(rule for table in tables for rule in table.deny)]),
            granted_as=frozenset(with_groups(name)),
            paused_as=frozenset(each.lower() for host in (EVERY_HOST, name, *names) for each in with_groups(host)),
        )
        return replace(own, basis=own)

    def under(self, now: Rules) -> Rules:
        """These once the host's rules have become `now`. What a tool or a session set for itself stays."""
        if self.basis is None or self.basis is now.basis or self.host != now.host:
            return self
        own = {key: value for key, value in vars(self).items() if value != getattr(self.basis, key) and key != "basis"}
        return replace(now, **own)

    def by_default(self, ask: AskBefore) -> Self:
        return replace(self, default_ask=ask)

    def unasked(self) -> Self:
        return replace(self, operator_ask="never")

    @property
    def ask(self) -> AskBefore:
        return self.operator_ask or self.default_ask

    @property
    def minds_changes(self) -> bool:
        return self.read_only or self.ask == "changes"

    def is_laxer_than(self, other: Self) -> bool:
        if self.read_only or other.read_only:
            return not self.read_only
        return _STRICTEST_FIRST.index(self.ask) > _STRICTEST_FIRST.index(other.ask)

    def asks_before(self, risk: Risk) -> bool:
        return self.ask != "never" and (risk is Risk.DESTRUCTIVE or (risk is Risk.CHANGE and self.ask == "changes"))


def decide(
    verdict: Verdict,
    rules: Rules,
    *,
    as_root: bool = False,
    root_is_approved: bool = False,
    remotes: Mapping[Remote, Rules] | None = None,
    complaint: str | None = None,
    standing: Standing = NO_ORDERS,
    harmless: Collection[Part] = (),
) -> Decision:
    """`remotes` are the configured hosts that it reaches. `complaint` is a shell's, about the text's syntax.

    `harmless` parts need no yes, by what was seen on the target.
    Root asks for everything, unless `root_is_approved`, as in a session that was opened as root.
    """
    if complaint is not None or not verdict.parts:
        return Invalid(complaint or "There is nothing to run.")
    risk = verdict.risk
    if risk is Risk.BLOCKED:
        reasons = verdict.reasons[:5]
        return Refuse(f"Blocked: {'; '.join(reasons)}. No confirmation lifts this. {advice(reasons)}")
    judged = [(part, rules) for part in verdict.parts]
    if remotes:
        judged += [(part, remotes[part.remote]) for part in verdict.parts if part.remote and part.remote in remotes]
    for objection in (_denied, _not_a_read):
        for part, its_rules in judged:
            if reason := objection(part, its_rules):
                return Refuse(reason)
    for part, its_rules in judged if standing.paused else ():
        if part.risk is not Risk.READ and standing.paused & its_rules.paused_as:
            return Refuse(
                f"Refused: a person has paused {its_rules.host}, and only reads run while it is paused. Nothing ran. "
                "Do not retry or work round it: tell the user, who ends the pause with `shellkeep resume`."
            )
    asks_for_all = as_root and not root_is_approved
    asking = [(part, its_rules) for part, its_rules in judged if asks_for_all or its_rules.asks_before(part.risk)]
    if asking and verdict.wipes:
        return Ask()  # nothing said in advance is a yes to that
    left = [(part, its_rules) for part, its_rules in asking if as_root or not _allowed(part, verdict, its_rules.allow)]
    if not left:
        return Allow("allow rule" if asking else None)
    if not (left := [each for each in left if as_root or each[0] not in harmless]):
        return Allow("trust_undo")
    grants = [grant for grant in standing.grants if grant.root or not as_root]
    rooted, used = as_root or any(map(_becomes_root, verdict.parts)), None
    for part, its_rules in left:
        there = (remotes or {}).get(part.remote) if part.remote else its_rules
        covering = (grant for grant in grants if _covers(grant, part, verdict, its_rules, there, rooted))
        if not (used := next((grant.id for grant in covering), None)):
            return Ask()
    return Allow("grant", grant=used)


def _covers(grant: Grant, part: Part, verdict: Verdict, rules: Rules, there: Rules | None, rooted: bool) -> bool:
    """`there` are the rules of the host where the part takes effect, if that is known."""
    # `sudo` is destructive for being root alone. What it runs is a part of its own.
    only_for_root = grant.root and part.words[1:] in (each.words for each in verdict.parts) and _is_sudo(part)
    if (part.risk.rank > grant.risk.rank and not only_for_root) or part.hidden:
        return False
    host = grant.host.lower() if grant.host.startswith("@") else grant.host
    if grant.command is None:
        return there is not None and host in there.granted_as and not rooted
    words = tuple(split_words(grant.command))
    if host not in rules.granted_as or (rooted and not grant.root and words[0] not in _BECOME_ROOT):
        return False
    # With --root, it also covers the `sudo` in front of its command.
    return _allowed(part, verdict, [words, *(((each, *words) for each in _BECOME_ROOT) if grant.root else ())])


def _becomes_root(part: Part) -> bool:
    return _is_sudo(part) or (part.remote is not None and part.remote.user == "root")


def _is_sudo(part: Part) -> bool:
    return bool(part.words and posixpath.basename(part.words[0]) in _BECOME_ROOT)


def _not_a_read(part: Part, rules: Rules) -> str | None:
    if rules.read_only and part.risk is not Risk.READ:
        return (
            f"Refused: {rules.host} is read-only (read_only = true), and this is not a known read: "
            f"{part.reason}. Use a command that only reads, or ask the operator."
        )
    return None


def _denied(part: Part, rules: Rules) -> str | None:
    only = rules.only_programs
    if only is not None and part.hidden:
        return "Refused: this session has an allow list, and the command hides what it runs. Spell it out."
    if not part.words:
        return None
    folder, program = posixpath.split(part.words[0])
    for rule in rules.deny:
        # A Mac runs rm for RM.
        if posixpath.basename(rule[0]).lower() == program.lower() and _has_all(part.words[1:], rule[1:]):
            return (
                f"Refused by the operator's deny rule `{' '.join(rule)}`. No confirmation lifts this: do the job "
                "another way, or ask the operator."
            )
    if program in rules.never_programs:
        return f"Refused: {program} is on this session's deny list. Use another program."
    if only is not None and part.words[0] not in only and not (program in only and folder in SYSTEM_FOLDERS):
        return f"Refused: {part.words[0]} is not on this session's allow list. Use one of: {', '.join(sorted(only))}."
    return None


def _has_all(words: Words, wanted: Words) -> bool:
    letters = {letter for word in words if _SHORT_FLAGS.fullmatch(word) for letter in word[1:]}
    present = {*words, *(word.partition("=")[0] for word in words if word.startswith("--"))}
    return all(word in present or (_SHORT_FLAGS.fullmatch(word) and letters >= set(word[1:])) for word in wanted)


def _allowed(part: Part, verdict: Verdict, allow: Iterable[Words]) -> bool:
    if not (part.plain and part.words) or part.hidden:
        return False
    for rule in allow:
        if part.words[: len(rule)] == rule:
            return True
        # `sudo systemctl reload` also covers the `systemctl reload` inside it, but `sudo` alone covers nothing inside.
        for outer in verdict.parts if part.words[0] in rule[1:] else ():
            inner_start = len(outer.words) - len(part.words)
            wraps = 0 < inner_start < len(rule) and outer.words[inner_start:] == part.words
            if wraps and outer.plain and outer.words[: len(rule)] == rule and _count(part, verdict) == 1:
                return True
    return False


def _count(part: Part, verdict: Verdict) -> int:
    return sum(other.words == part.words for other in verdict.parts)


def _as_words(rules: Iterable[str]) -> tuple[Words, ...]:
    return tuple(tuple(split_words(rule)) for rule in rules)
