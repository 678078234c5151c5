"""The rule for each program, from the `.rules` files beside this one and from the user's own."""

import itertools
import os
from fnmatch import fnmatchcase
from functools import cache, cached_property, lru_cache

from shellkeep.errors import SettingsError
from shellkeep.gate.rules.format import Details, Rating, RuleFile, RuleText
from shellkeep.gate.verdict import Risk

_VERSIONED = ("python", "pip", "pypy", "php", "ruby", "perl", "gcc", "g++", "clang", "lua", "node")
_MAX_FILE_BYTES = 1_000_000


class ProgramRule:
    def __init__(self, name: str, parent: "ProgramRule | None") -> None:
        self.name = name
        self.parent = parent
        self.children: dict[str, ProgramRule] = {}
        self.entries: list[RuleText] = []
        """The built-in one first. Empty for a step such as `docker volume`, which only has subcommands."""

    @cached_property
    def details(self) -> Details:
        return Details(self.entries, self.parent.details.shared if self.parent else {})

    @cached_property
    def outcome(self) -> Rating:
        if self.entries:
            return self.entries[-1].rating
        above = self.parent and (self.parent.details.otherwise or self.parent.outcome)
        return above if above and above.risk is not Risk.READ else Rating(Risk.CHANGE, "is not a known read")

    @cached_property
    def cases(self) -> list[tuple[list[str], Rating]]:
        """Its `when` lines. A step keeps those above it that warn."""
        if self.entries or not self.parent:
            return self.details.cases
        return [case for case in self.parent.cases if case[1].risk.rank >= Risk.DESTRUCTIVE.rank]

    @cached_property
    def steps(self) -> list[str]:
        """The subcommands since the last that has a rule."""
        return [] if self.entries or not self.parent else [*self.parent.steps, self.name.rpartition(" ")[2]]

    def inherits(self, trait: str) -> bool:
        """A step with no rule of its own has the traits of the one above it, and a program with none is unknown."""
        if self.entries:
            return trait in self.details.traits
        return self.parent.inherits(trait) if self.parent else trait in ("verbs", "launches")

    @cached_property
    def _globs(self) -> list[str]:
        return sorted((word for word in self.children if "*" in word), key=len, reverse=True)

    def child(self, word: str) -> "ProgramRule | None":
        """Of several globs, the longest that matches counts."""
        word = word.lower() if self.inherits("any-case") else word
        if word in self.children:
            return self.children[word]
        return next((self.children[glob] for glob in self._globs if fnmatchcase(word, glob)), None)


class RuleBook:
    def __init__(self, own: tuple[RuleFile, ...] = ()) -> None:
        self.own = own
        self._built = lru_cache(4096)(self._build)

    def find(self, program: str) -> ProgramRule | None:
        if not 0 < len(program) < 100:
            return None
        if rule := self._built(program):
            return rule
        # python3.12, pip3, gcc-13 and mkfs.ext4 are their programs under a longer name.
        if program.startswith(("mkfs.", "fsck.", "newfs_")):
            return self._built(program.replace("_", ".").partition(".")[0])
        stem = program.rstrip("0123456789.").removesuffix("-")
        return self._built(stem) if stem in _VERSIONED else None

    def _build(self, program: str, seen: tuple[str, ...] = ()) -> ProgramRule | None:
        root = None
        for entry in (entry for file in (*built_in(), *self.own) for entry in file.entries(program)):
            for programs, *subcommands in entry.commands:
                if program not in programs.split("|"):
                    continue
                if entry.same_as:
                    root = self._same(entry, (*seen, program))
                    continue
                root = root or ProgramRule(program, None)
                for path in itertools.product(*(word.split("|") for word in subcommands)):
                    rule = root
                    for word in path:
                        rule = rule.children.setdefault(word, ProgramRule(f"{rule.name} {word}", rule))
                    rule.entries.append(entry)
        return root

    def _same(self, entry: RuleText, seen: tuple[str, ...]) -> ProgramRule:
        first, *others = entry.same_as
        rule = None if first in seen else self._build(first, seen)
        for word in others:
            rule = rule and rule.children.get(word)
        if rule is None:
            raise entry.mistake(entry.number, f"`{' '.join(entry.same_as)}` has no rule. Name a command that has one")
        return rule


@cache
def built_in() -> list[RuleFile]:
    folder = os.path.dirname(__file__)
    names = sorted(name for name in os.listdir(folder) if name.endswith(".rules"))
    return [RuleFile(name, _text(os.path.join(folder, name))) for name in names]


def rule_book(paths: tuple[str, ...] = ()) -> RuleBook:
    """With the user's files as they are now. Raises SettingsError if one is missing or has a mistake."""
    try:
        return _book(tuple((path, (state := os.stat(path)).st_ctime_ns + state.st_size) for path in paths))
    except OSError as error:
        raise SettingsError(f"{error.filename}: {error.strerror}. Fix that, or take it out of `rules`.") from None


@lru_cache(16)
def _book(versions: tuple[tuple[str, int], ...]) -> RuleBook:
    files = tuple(RuleFile(path, _text(path)) for path, _ in versions)
    for file in files:
        file.check()
        for entry in file.entries():
            for number in (number for number, key, _ in entry.lines() if key == "handler"):
                raise entry.mistake(number, "Only a built-in rule can have a handler")
    return RuleBook(files)


def _text(path: str) -> str:
    if os.stat(path).st_size > _MAX_FILE_BYTES:
        raise SettingsError(f"{path}: the file is over the limit of 1 MB. Split it.")
    try:
        with open(path, encoding="utf-8") as file:
            text = file.read().removeprefix("\ufeff")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise SettingsError(f"{path}: the file is not UTF-8 text. Save it again as UTF-8.")
    return text
