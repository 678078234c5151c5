"""What the classifier says about a command."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Risk(StrEnum):
    READ = "read"
    CHANGE = "change"
    DESTRUCTIVE = "destructive"
    BLOCKED = "blocked"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {risk: rank for rank, risk in enumerate(Risk)}


class Use(StrEnum):
    """What a command does with a path. ProgramRule files use these words."""

    LIST = "list"
    """Looks at its name or size, or hands it to the program that it is meant for."""
    READ = "read"
    SEARCH = "search"
    """Shows the contents of files anywhere under it."""
    REPOSITORY = "repository"
    """Shows the contents of files anywhere in the git repository around it."""
    COPY = "copy"
    SOURCE = "source"
    WRITE = "write"
    CREATE = "create"
    """Writes a new credential file there, from a template or by generating a key."""
    EDIT = "edit"
    MOVE = "move"
    DELETE = "delete"
    ALTER = "alter"
    """Changes its mode, owner or times, or makes it as a folder."""
    OPEN = "open"
    """Reads it, but makes it if it is missing."""
    TWIN = "twin"
    """One end of a copy from an environment file to another beside it."""
    GUESS = "guess"
    """An argument of a program that has no rule for it, which may be a path."""
    BRANCH = "branch"
    """What `git checkout` takes for a branch, or else for a path whose changes it discards."""
    WORD = "word"
    """A glob whose matches would be taken for options if they began with a dash."""

    @property
    def changes(self) -> bool:
        return self in USUAL_WAYS


class How(StrEnum):
    """What happens to a path that a command changes."""

    REMOVED = "removed"
    MOVED = "moved"
    """Renamed away. It lives on at the touch that has it as a source."""
    REPLACED = "replaced"
    """The name is made, or given to another file."""
    WRITTEN = "written"
    """Made, or written in place and through links."""
    METADATA = "metadata"
    CREATED = "created"
    """Made if it is missing, and otherwise left alone."""


USUAL_WAYS = {
    Use.DELETE: How.REMOVED,
    Use.MOVE: How.MOVED,
    Use.ALTER: How.METADATA,
    Use.WRITE: How.WRITTEN,
    Use.CREATE: How.WRITTEN,
    Use.EDIT: How.WRITTEN,
}


class Source(NamedTuple):
    path: str
    glob: bool = False


class Touch(NamedTuple):
    path: str
    """Written as in PathUse. A glob with no match stands for itself."""
    how: How
    glob: bool = False
    recursive: bool = False
    parents: bool = False
    """The folders above it are made if missing, or removed once empty."""
    sources: tuple[Source, ...] = ()
    """If `path` turns out to be a folder, what is touched is the last name of each of these, inside it."""
    keeps_link: bool = False
    """A link to a folder does not count as a folder for `sources`."""
    find: tuple[str, ...] = ()
    """If given, `find` with these arguments, run in `path`, prints all that is touched, each name ended by a NUL."""
    may_link: bool = False
    """It can put a symbolic link there."""


class PathUse(NamedTuple):
    path: str
    """Absolute, from `~`, or from the folder where the command starts. `..` is kept, for the target to resolve."""
    use: Use
    glob: bool = False
    known: bool = True
    """False if some of it is only known when the command runs."""
    elsewhere: tuple[str, ...] = ()
    """What it would be if an earlier `cd` failed or was skipped."""
    recursive: bool = False


class Effect(NamedTuple):
    """Something that the target can tell more about. `kind` is "find", or "git" and its subcommand."""

    kind: str
    folders: tuple[str, ...]
    """Where it may run, written as in PathUse.path and the likeliest first. Empty if that is not known."""
    arguments: tuple[str, ...] | None
    """None if some are only known when the command runs."""


@dataclass(frozen=True, slots=True)
class Remote:
    """Another host that a part reaches, through ssh, scp, rsync, docker -H and the like."""

    host: str
    user: str | None = None
    port: int | None = None


@dataclass(frozen=True, slots=True)
class Part:
    """One thing that the command does: a program run, a redirection, an assignment."""

    text: str
    risk: Risk
    reason: str
    words: tuple[str, ...] = ()
    """The program and its arguments with quoting removed. Empty if the part runs no program."""
    plain: bool = True
    """No redirection to a file, assignment or substitution goes with the words, so an `allow` rule can cover it."""
    hidden: bool = False
    """What it runs cannot be told from the text."""
    remote: Remote | None = None
    away: bool = False
    """It runs on another host, in a container or under another root, so its paths are judged by name alone."""
    paths: tuple[PathUse, ...] = ()
    bounded: bool = False
    """It changes nothing but its `paths`."""
    effect: Effect | None = None
    touches: tuple[Touch, ...] = ()
    exact: bool = False
    """Its `touches` are all that it does."""
    wipes: bool = False
    """It deletes, moves or gives away the root, a system or home folder, or overwrites a disk."""
    replaces: tuple[PathUse, ...] = ()
    """Set if it is only destructive for overwriting these, and so a change if none of them exists."""
    prints_secret: bool = False
    rule: str = ""
    """What gave it its risk: the file and line of a rule, or the name of a check."""


@dataclass(frozen=True, slots=True)
class Verdict:
    parts: tuple[Part, ...]
    parsed: bool = True
    programs: frozenset[str] = frozenset()
    """The names that this shell, or a program that it starts here, looks up."""
    writes_files: bool = False
    """It has a way to put its own text into a file."""
    may_detach: bool = False
    """It could leave a child running."""
    ordered: bool = True
    """Its parts run once each, in their order."""
    estimated: str | None = None
    """A word, such as a substitution, that was judged by what it most likely expands to."""
    unset: frozenset[str] = frozenset()
    """The variables that it expands here and that neither it nor its context sets."""
    braced: str | None = None
    """A word whose braces were expanded, as bash would."""
    risk: Risk = field(init=False, repr=False, compare=False)
    """That of its worst part."""

    def __post_init__(self) -> None:
        worst = max([part.risk for part in self.parts], key=_RANKS.__getitem__, default=Risk.READ)
        object.__setattr__(self, "risk", worst)

    @property
    def wipes(self) -> bool:
        return any(part.wipes for part in self.parts)

    @property
    def reasons(self) -> list[str]:
        """Why the command has its risk: the reasons of its worst parts."""
        return list(dict.fromkeys(part.reason for part in self.parts if part.risk is self.risk))
