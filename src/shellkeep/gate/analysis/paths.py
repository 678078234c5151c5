"""Records the paths that a part names, and refuses those that are credentials by their name."""

import posixpath
import re

from shellkeep.gate.analysis.scope import ShellScope, join_path
from shellkeep.gate.analysis.values import HOLE, Glob, Unknown, escape_glob, shape_of
from shellkeep.gate.credentials import OWN, Credentials
from shellkeep.gate.verdict import USUAL_WAYS, Part, PathUse, Remote, Risk, Touch, Use

_STREAMS = frozenset({"", "-", "/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/zero"})
_STREAMS |= {"/dev/fd/0", "/dev/fd/1", "/dev/fd/2", "/dev/urandom", "/dev/random"}
PIPE = "/dev/fd/63"
"""What a process substitution expands to."""
_DISK = r"/+dev/(sd|hd|vd|xvd|nvme|mmcblk|md|dm-|loop|mapper|r?disk)"
_VITAL = (
    r"(?i)(/(bin|boot|dev|etc|home|lib|lib64|opt|root|sbin|srv|usr|var|users|system|library|applications|private)"
    r"|/(home|users)/[^/]+)?"
)
_RELIED_ON = (
    r"(?i)(/private)?/(etc|boot|s?bin|lib(32|64)?|usr/(s?bin|lib\w*|share)|var/(lib|spool)|system|library)/.*"
    r"|/(usr/local|opt/homebrew)/etc/.*"
    r"|(~|/root|/(home|users)/[^/]+)/(\.(bashrc|bash_(profile|login|logout|aliases|history)|profile|z(sh(rc|env|_history)"
    r"|profile|log(in|out))|[ck]shrc|tcshrc|gitconfig|ssh/(config|known_hosts))"
    r"|\.config/(fish/config\.fish|zsh/\.z\w+|git/config|nushell/\w+\.nu))"
    r"|/var/log/(syslog|messages|secure|[wb]tmp|lastlog|(auth|kern|audit/audit)\.log)"
)
_VERBS = {
    Use.OPEN: "read",
    Use.READ: "read",
    Use.SEARCH: "read",
    Use.COPY: "copy",
    Use.WRITE: "overwrite",
    Use.CREATE: "overwrite",
    Use.EDIT: "edit",
    Use.MOVE: "move",
    Use.GUESS: "be given",
}


def refusal(credentials: Credentials, path: str, use: PathUse, *, glob: bool = False) -> str | None:
    """Why `path`, which is what `use` turned out to name, may not be used that way."""
    if use.use not in _VERBS:
        return OWN if use.use not in (Use.WORD, Use.BRANCH, Use.REPOSITORY) and credentials.is_own(path) else None
    why = credentials.why_glob(path) if glob else credentials.why(path)
    if why is None and (use.use in (Use.SEARCH, Use.MOVE) or (use.use is Use.COPY and use.recursive)):
        return credentials.why_folder(path)
    return why


def is_wipe(path: str, use: PathUse, home: str | None) -> bool:
    """Whether using `path`, which is what `use` comes to, takes a disk or all of a folder that a system needs."""
    if "dev/" in path and re.match(_DISK, posixpath.normpath(path)):
        return use.use is not Use.ALTER
    if not (use.recursive or use.glob) or use.use not in (Use.DELETE, Use.MOVE, Use.ALTER):
        return False
    path = re.sub(r"^~(?=/|$)", lambda _: home or "/home/~", path)
    if not path.startswith("/"):
        return False
    path = re.sub(r"(/\.?(\[[^\]/]{0,9}\]|\?)*\*+)+$", "", "/" + posixpath.normpath(path).lstrip("/")).rstrip("/")
    return path == (home or "").rstrip("/") or bool(re.fullmatch(_VITAL, path))


def blocked_part(
    text: str, subject: str, shown: str, why: str, use: PathUse, remote: Remote | None, *, away: bool
) -> Part:
    holds = "is" if why.endswith(("file", "log in")) else "holds"
    reason = f"{subject[:80]} would {_VERBS.get(use.use, 'touch')} {shown[:200]}, which {holds} {why}"
    rule = "the list of credential files"
    return Part(text, Risk.BLOCKED, reason, (), False, False, remote, away, (use,), True, rule=rule)


def is_relied_on(path: str, home: str | None, folder: str | None) -> bool:
    """Whether it is a system file or a shell profile, for a command that runs in `folder`."""
    if home and home != "/" and path.startswith(home + "/"):
        path = "~" + path[len(home) :]
    elif folder and folder.count("/") > 2 and path.startswith(folder + "/"):
        return path.startswith("/etc/")  # a project may live in /var/lib or /usr/share
    return bool(re.fullmatch(_RELIED_ON, path))


class PathLog:
    def __init__(self, scope: ShellScope) -> None:
        self._scope = scope
        self.uses: list[PathUse] = []
        self.touches: list[Touch] = []
        self.wipes = False
        self.replaced: list[PathUse] = []
        """The files that are relied on and whose contents it throws away."""
        self._refused: list[tuple[str, str, PathUse, bool]] = []

    def add(self, path: str, use: Use, *, recursive: bool = False, away: bool = False) -> bool:
        """Returns whether it is a file at all, and not a stream. `away` marks a path on another machine."""
        if path in _STREAMS or path == PIPE:
            return False
        scope, is_glob = self._scope, isinstance(path, Glob)
        written = path.pattern if isinstance(path, Glob) else shape_of(path)
        folders = ("",) if away else scope.folders
        full, *others = (join_path(escape_glob(folder) if is_glob else folder, written) for folder in folders)
        if HOLE not in full and any(HOLE in other for other in others):
            self.uses.append(PathUse("*", use, known=False))
        elsewhere = tuple(other for other in others if other != full and HOLE not in other)
        record = PathUse(full.replace(HOLE, "*"), use, is_glob, HOLE not in full, elsewhere, recursive)
        if not away:
            self.uses.append(record)
        if use in USUAL_WAYS:
            self.wipes |= any(self._wipes(each, record) for each in (full, *others))
            if not (away or scope.away):
                known = dict.fromkeys(each for each in (full, *others, *self._by_name(path, use)) if HOLE not in each)
                self.touches += [Touch(each, USUAL_WAYS[use], is_glob, recursive) for each in known]
        if why := self._why(path, full if away else scope.absolute(full), record, away or scope.away):
            self._refused.append((str(path), why, record, away or scope.away))
        return True

    def _by_name(self, path: str, use: Use) -> list[str]:
        """With the home known, a `~` that is left was quoted, or stands where only some shells expand it."""
        if not (self._scope.context.home and shape_of(path).partition("/")[0] == "~"):
            return []
        self.uses.insert(-1, PathUse("*", use, known=False))
        if isinstance(path, Glob):
            return [join_path(escape_glob(folder), f"./{path.pattern}") for folder in self._scope.folders]
        return [join_path(folder, f"./{shape_of(path)}") for folder in self._scope.folders]

    def overwrites(self) -> None:
        """Say that the latest path loses what it held."""
        if self._is_relied_on(self.uses[-1]):
            self.replaced.append(self.uses[-1])

    @property
    def loss(self) -> str:
        return f"overwrites {self.replaced[0].path[:200]}, which the system or the user's shell relies on"

    def _wipes(self, path: str, record: PathUse) -> bool:
        # An unknown value may be empty, as in `rm -r "$UNSET"/*`.
        if path.startswith(HOLE) and "/" not in path:
            return False
        return is_wipe(self._scope.absolute(path.replace(HOLE, "")), record, self._scope.context.home)

    def _why(self, path: str, full: str, record: PathUse, away: bool) -> str | None:
        credentials = self._scope.context.credentials
        credentials = credentials.elsewhere if away else credentials
        if full.startswith("~/") and self._scope.context.home and not away:
            full = self._scope.context.home + full[1:]
        if isinstance(path, Unknown) and credentials.is_own(path):
            return OWN
        why = refusal(credentials, full.replace(HOLE, "_"), record, glob=record.glob or "*" in shape_of(path))
        if why in (None, OWN) or away:
            return why
        if record.use is Use.CREATE and record.known:
            return why if "authorized_keys" in full else None  # refused on the target, if it exists
        if record.use is Use.GUESS and "/" not in path and not re.match(r"\.|id_|authorized_keys", path):
            return None  # `user.key` need not be a file: the target will tell
        return why

    def _is_relied_on(self, use: PathUse) -> bool:
        """Whether it is a file of the system, or one that sets up the user's shell."""
        if use.path.endswith(("/", "/.")):
            return False
        context = self._scope.context
        return is_relied_on(posixpath.normpath(self._scope.absolute(use.path)), context.home, context.folder)

    def is_device(self, path: str) -> bool:
        full = posixpath.normpath(self._scope.absolute(join_path(self._scope.folders[0], shape_of(path))))
        return bool(re.match(rf"{_DISK}|/+(dev/k?mem|proc/sys|sys/)", full))

    def refusals(self, text: str, subject: str, remote: Remote | None) -> list[Part]:
        return [
            blocked_part(text, subject, shown, why, use, remote, away=away) for shown, why, use, away in self._refused
        ]
