"""Variables that make an otherwise harmless program run code or write files."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple


class _Danger(NamedTuple):
    names: str
    programs: str
    """Which programs obey them, or "" for any."""
    harmless: str = r"(?!)"
    """The values that are fine."""


_THIS_SHELL = "-"
_DANGERS = (
    _Danger("PATH EXECIGNORE", ""),
    _Danger(
        r"LD_\w+ DYLD_\w+ GCONV_PATH LOCPATH NLSPATH GLIBC_TUNABLES MALLOC_TRACE OPENSSL_(CONF|MODULES|ENGINES)", ""
    ),
    _Danger("BASH_ENV", "", ""),
    _Danger("PS4", "", r"[^$`\\]*"),
    _Danger(r"BASH_(CMDS|ALIASES|XTRACEFD|LOADABLES_PATH|FUNC_.*) SHELLOPTS BASHOPTS ZDOTDIR", "sh bash zsh", ""),
    _Danger("PS[0-3] PROMPT_COMMAND CDPATH GLOBIGNORE", _THIS_SHELL, ""),
    _Danger("ENV HISTFILE", "sh bash dash ash ksh zsh", r"[\w-]*|/dev/null"),
    _Danger("RANDOM SRANDOM SECONDS OPTIND HISTCMD LINENO", _THIS_SHELL, r"\d*"),
    _Danger(
        r"HOME XDG_CONFIG_(HOME|DIRS)", "git curl wget docker kubectl helm ssh npm pip gh aws rg bat less go cargo"
    ),
    _Danger(r"\w*PAGER", "git man systemctl journalctl gh aws bat kubectl", "|cat|less|more"),
    _Danger(r"\w*EDITOR VISUAL BROWSER", "less more man gh", "|true|false|:|cat"),
    _Danger(r"LESS(OPEN|CLOSE|KEY\w*|EDIT)? MORE MAN(OPT|ROFFOPT) SYSTEMD_LESS", "less more zless man", "-?[FRXSi]*"),
    _Danger(r"GIT_(?!(AUTHOR|COMMITTER)_|TERMINAL_PROMPT|OPTIONAL_LOCKS|\w*EDITOR|PAGER)\w+", "git gh", "[012]"),
    _Danger(r"\w+_ASKPASS SSH_SK_PROVIDER \w+_RSH RSYNC_CONNECT_PROG", "ssh git rsync"),
    _Danger("SHELL", "script flock watch less man ssh", "(/usr)?/bin/(ba|da|z)?sh"),
    _Danger(
        r"PYTHON(PATH|HOME|STARTUP|USERBASE|WARNINGS|BREAKPOINT|INSPECT) PIP_(PYTHON|LOG|CONFIG_FILE)", "python pip aws"
    ),
    _Danger("NODE_(OPTIONS|PATH) (npm_config|NPM_CONFIG)_\\w+", "node npm yarn pnpm", r"--max.old.space.size=\d+"),
    _Danger("PERL5?(OPT|LIB|DB) RUBY(OPT|LIB)", "perl ruby gem bundle shasum"),
    _Danger("_?JAVA_(TOOL_)?OPTIONS JDK_JAVA_OPTIONS", "java javac mvn gradle"),
    _Danger(r"GO(FLAGS|TOOLCHAIN|ROOT|ENV) RUSTC(_\w*WRAPPER)? RUSTUP_\w+ CARGO_HOME", "go cargo rustc"),
    _Danger("TAR_OPTIONS TAPE GZIP BZIP2? XZ_(OPT|DEFAULTS) (UN)?ZIP(OPT)? ZIPINFO", "tar gzip xz bzip2 unzip zcat"),
    _Danger("RIPGREP_CONFIG_PATH GREP(_OPTIONS)? BAT_(OPTS|CONFIG_PATH) AWK(LIB)?PATH", "rg grep zgrep bat awk gawk"),
    _Danger("CURL_HOME WGETRC SSLKEYLOGFILE", "curl wget"),
    _Danger(r"DOCKER_(CONFIG|CLI_PLUGIN\w+) CONTAINERS_CONF HELM_PLUGINS", "docker helm"),
    _Danger("KUBECTL_EXTERNAL_DIFF APT_CONFIG AWS_CONFIG_FILE", "kubectl apt apt-get apt-cache aws"),
)


@cache
def _names() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<n{index}>{'|'.join(row.names.split())})" for index, row in enumerate(_DANGERS)))


def _danger(name: str, value: str) -> _Danger | None:
    if not (found := _names().fullmatch(name)) or not found.lastgroup:
        return None
    danger = _DANGERS[int(found.lastgroup[1:])]
    return None if type(value) is str and re.fullmatch(danger.harmless, value) else danger


def runs_code(name: str, value: str) -> bool:
    """Whether setting the variable can make a later read do more than read."""
    return (name[:1].isupper() or name.startswith(("npm_", "_"))) and _danger(name, value) is not None


def changed_for(program: str, changed: frozenset[str], values: Mapping[str, str]) -> str | None:
    """A variable that the session changed and that this program would obey.

    PATH is left to the session, which can tell whether a name now means another file.
    """
    for name in changed:
        danger = _danger(name, values[name]) if name in values and name != "PATH" else None
        if danger and (not danger.programs or program in danger.programs.split()):
            return name
    return None
