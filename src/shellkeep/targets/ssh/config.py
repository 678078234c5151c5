"""What ~/.ssh/config says about a host, in the words of `ssh -G`. All of it blocks: call it in a thread."""

import codecs
import contextlib
import fnmatch
import functools
import glob
import os
import pwd
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shellkeep.errors import SettingsError

HELPER_TIMEOUT_SECS = 10.0
_KEPT_SECS = 60.0  # what `Match exec` says may change while the files do not
_MAX_INCLUDES = 16
_LINE = re.compile(r"^[ \t]*([^\s=#]+)[ \t=]*(.*?)\s*$", re.MULTILINE)
_REPEATED = ("identityfile", "certificatefile", "sendenv", "setenv")

Options = dict[str, str]
"""By lower-case keyword. Where a keyword may repeat, its values are the lines of one text."""


@dataclass
class _Answer:
    asked: float = field(default_factory=time.monotonic)
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Options | str | None = None
    """A text says what went wrong."""


@functools.lru_cache(maxsize=4096)
def _answer_to(*question: object) -> _Answer:
    return _Answer()


def options_for(alias: str, user: str | None, port: int | None, arguments: tuple[str, ...] = ()) -> Options:
    """`arguments` are more options of ssh's command line, each as one word."""
    path = _path()
    answer = _answer_to(alias, user, port, arguments, path, config_version())
    with answer.lock:
        if answer.value is None or time.monotonic() - answer.asked > _KEPT_SECS:
            try:
                answer.value = _ask(path, alias, user, port, arguments)
            except (OSError, ValueError) as error:
                source = f"{path}, with the inventory's options," if arguments else path
                answer.value = f"{source} cannot be used for {alias}: {error}. Correct the file."
            answer.asked = time.monotonic()
        if isinstance(answer.value, str):
            raise SettingsError(answer.value)
        return dict(answer.value)


def config_version() -> int:
    """Differs once the file, or one that it includes, has changed. It only reads them, and needs no thread."""
    return hash(_contents(_path()))


def account_home() -> str | None:
    """Where ssh looks, whatever HOME says. It does not start for a user without an account."""
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_dir
    return None


def run_helper(argv: Sequence[str], given: bytes | None = b"") -> str:
    """The output of one of the user's programs. Raises ValueError with its complaint if it fails or hangs."""
    pipe, deadline = subprocess.PIPE, time.monotonic() + HELPER_TIMEOUT_SECS
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as process:
        while True:
            has_ended = process.poll() is not None
            try:
                output, complaint = process.communicate(given, timeout=0.1)
                break
            except subprocess.TimeoutExpired as partial:
                given, output, complaint = None, partial.stdout or b"", partial.stderr or b""
            if has_ended:  # and a daemon that it started holds the pipes
                break
            if time.monotonic() > deadline:
                os.killpg(process.pid, signal.SIGKILL)
                raise ValueError(f"`{shlex.join(argv[:2])}` did not finish in {HELPER_TIMEOUT_SECS:g} s")
    if process.returncode:
        said = " ".join((complaint or output).decode(errors="replace").split())[:400]
        raise ValueError(said or f"{argv[0]} failed with exit code {process.returncode}")
    return os.fsdecode(output)


def _path() -> Path:
    return Path.home() / ".ssh" / "config"


def _ask(path: Path, alias: str, user: str | None, port: int | None, arguments: tuple[str, ...]) -> Options:
    options = {name: str(value) for name, value in (("user", user), ("port", port)) if value}
    if any(content.startswith(codecs.BOM_UTF8) for content in _contents(path)):
        raise ValueError("it, or a file that it includes, starts with a byte order mark")
    ssh, home = shutil.which("ssh"), account_home()
    is_own_home = home is not None and Path(home) == Path.home()
    if not (ssh and home and (is_own_home or path.is_file() or arguments)):
        if arguments:
            raise ValueError("they can be honoured only where OpenSSH's ssh is installed")
        _read_plainly(path, alias, options)
        return options
    argv = [ssh, "-G", "-T", *([] if is_own_home else ["-F", str(path) if path.is_file() else os.devnull])]
    argv += [*(["-l", user] if user else []), *(["-p", str(port)] if port else []), *arguments]
    try:
        said = run_helper([*argv, "--", alias])
    except ValueError as error:
        if "option: usekeychain" not in str(error):  # macOS's own, in files that are shared between machines
            raise
        said = run_helper([*argv, "-oIgnoreUnknown=UseKeychain", "--", alias])
    for line in said.split("\n"):
        _set(options, *line.partition(" ")[::2])
    return options


def _set(options: Options, name: str, value: str) -> None:
    if name in _REPEATED and name in options:
        options[name] += "\n" + value
    elif not (name in ("proxyjump", "proxycommand") and options.keys() & {"proxyjump", "proxycommand"}):
        options.setdefault(name, value)


def _contents(path: Path, depth: int = 0) -> tuple[bytes, ...]:
    """Of the file and all that it may include. They only tell whether an answer is stale."""
    found: list[bytes] = []
    with contextlib.suppress(OSError, ValueError):
        found += [path.read_bytes()] if path.is_file() and depth < 4 else []
        for names in _include_lines(b"".join(found)):
            found += [content for file in _included(os.fsdecode(names)) for content in _contents(file, depth + 1)]
    return tuple(found)


@functools.lru_cache(maxsize=64)
def _include_lines(content: bytes) -> tuple[bytes, ...]:
    return tuple(re.findall(rb"(?im)^[ \t]*include[ \t=]+(.*)", content))


def _included(names: str) -> list[Path]:
    patterns = (Path.home() / ".ssh" / os.path.expanduser(name) for name in shlex.split(names, comments=True))
    return [Path(file) for pattern in patterns for file in sorted(glob.glob(str(pattern)))]


def _read_plainly(path: Path, alias: str, options: Options, depth: int = 0) -> None:
    """Without ssh: only the forms whose meaning is beyond doubt."""
    applies = True
    for keyword, text in _LINE.findall(os.fsdecode(path.read_bytes()) if path.is_file() else ""):
        name = keyword.lower()
        words = [text] if name.endswith("command") else shlex.split(text, comments=True)
        words = " ".join(words).replace("=", " ").split() if name == "match" else words
        if name == "host":
            applies = _matches(alias, words)
        elif name == "match" and len(words) == 2 and words[0].lower() in ("host", "originalhost"):
            hostname = options.get("hostname", alias).replace("%h", alias) if words[0].lower() == "host" else alias
            applies = _matches(hostname.lower(), words[1].lower().split(","))
        elif name == "match" and words == ["all"]:
            applies = True
        elif name == "match" or (applies and name == "canonicalizehostname" and words != ["no"]):
            raise ValueError(f"`{keyword} {text}` can be honoured only where OpenSSH's ssh is installed")
        elif applies and name == "include":
            if depth == _MAX_INCLUDES:
                raise ValueError("its Include lines form a loop")
            for file in _included(text):
                _read_plainly(file, alias, options, depth + 1)
        elif applies:
            value = ("\n" if name.endswith("env") else " ").join(words)
            _set(options, name, value.replace("%h", alias) if name == "hostname" else value)


def _matches(name: str, patterns: list[str]) -> bool:
    hits = [pattern for pattern in patterns if fnmatch.fnmatchcase(name, pattern.removeprefix("!"))]
    return bool(hits) and not any(pattern.startswith("!") for pattern in hits)
