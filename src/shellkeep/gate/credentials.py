"""Which paths hold credentials, or this server's own settings and state. Pure: it judges names alone."""

import copy
import fnmatch
import posixpath
import re
from collections.abc import Hashable, Iterable
from functools import cache
from typing import NamedTuple

OWN = "Shellkeep's own settings or state"
ENV_FILE = "an environment file"


class _Kind(NamedTuple):
    reason: str
    globs: str
    """Matched against the end of a path, in any letter case. `*` stays inside one name, and `**` does not."""
    harmless: str = r"(?!)"
    """A pattern for the paths among those that hold nothing secret."""


_SAMPLE = r"[/._-](example|sample|template|tmpl|tpl|dist|defaults?|schema)s?(\.\w+)?$|\.(md|rst|j2|d\.ts)$"
_PUBLIC = r"[/._-](pub|public)([_-]?key)?(\.\w+)?$"
_KINDS = (
    _Kind(ENV_FILE, ".env .env.* .env-* .env_* .env~ .envrc *.env", _SAMPLE + r"|/(process|import\.meta)\.env$"),
    _Kind("the list of keys that may log in", "authorized_keys authorized_keys2 authorized_keys.*", _SAMPLE),
    _Kind(
        "a private key",
        "id_rsa* id_dsa* id_ecdsa* id_ed25519* *_rsa *_ecdsa *_ed25519 ssh_host_*_key *.key *.key.bak *.key.old "
        "*.p12 *.pfx *.p8 *.ppk *.jks *.keystore privatekey secring.gpg private-keys-v1.d/* etc/ssl/private/* "
        "sops/age/keys.txt",
        _PUBLIC + r"|/(etc/apt|keyrings)/|/test_[^/.]*$|\.(crt|py|go|rs|c|h|js|ts|md|example|sample)$",
    ),
    _Kind(
        "a private key",
        ".ssh/**",
        r"\.pub$|/(config|known_hosts|allowed_signers)[^/]*$|/(conf|config)\.d(/|$)|\.(conf|config|md)$",
    ),
    _Kind(
        "a private key",
        "*.pem",
        _PUBLIC + r"|/(?![^/]*(key|priv))([^/]*(cert|chain|crt|csr|crl|bundle|dhparam|root)|([^/]*[._-])?ca[._-])[^/]*$"
        r"|/(ssl/certs|ca-certificates|ca-trust)/(?![^/]*(key|priv))",
    ),
    _Kind(
        "cloud credentials",
        ".aws/credentials* .aws/sso/cache/* .aws/cli/cache/* gcloud/credentials.db gcloud/access_tokens.db "
        "gcloud/legacy_credentials/** application_default_credentials.json .azure/accesstokens.json "
        ".azure/msal_token_cache.* .azure/service_principal_entries.* .s3cfg .boto rclone.conf doctl/config.yaml "
        "hcloud/cli.toml credentials.tfrc.json .terraformrc .vault-token credentials.json .credentials.json "
        "service-account*.json service_account*.json serviceaccount*.json client_secret*.json",
        _SAMPLE,
    ),
    _Kind("git credentials", ".git-credentials git/credentials gh/hosts.yml glab-cli/config.yml"),
    _Kind(
        "Kubernetes credentials",
        ".kube/config .kube/config.* .kube/config-* kubeconfig *.kubeconfig kubeconfig.yaml kubeconfig.yml "
        "etc/kubernetes/*.conf etc/rancher/k3s/k3s.yaml etc/rancher/rke2/rke2.yaml serviceaccount/token",
        _SAMPLE,
    ),
    _Kind(
        "stored passwords",
        ".netrc _netrc .pgpass .my.cnf .mylogin.cnf .pypirc .cargo/credentials* .gem/credentials "
        "~/.npmrc root/.npmrc home/*/.npmrc users/*/.npmrc .codex/auth.json .gemini/oauth_creds.json huggingface/token",
    ),
    _Kind("Docker credentials", ".docker/config.json .dockercfg containers/auth.json run/secrets/*"),
    _Kind("password hashes", "etc/shadow etc/shadow- etc/gshadow etc/gshadow- etc/master.passwd backups/*shadow.bak"),
    _Kind("a process's environment", "proc/*/environ proc/*/task/*/environ"),
)
FOLDERS = (".ssh", ".aws", ".kube", ".gnupg", ".azure", ".config/gcloud", "etc/ssl/private", "run/secrets")
_FOLDER_ENDINGS = tuple(f"/{name}" for name in FOLDERS)
_OWN_PLACES = (
    r"/(\.config|\.local/state|library/application support|\$\{?xdg_(config|state)_home[^/]*)/shellkeep(/|$)"
    r"|/\$\{?shellkeep_(config|state_dir)\b"
)
_USUAL_NAMES = (".env", ".env.local", ".env.production", ".netrc", ".git-credentials", "id_rsa", "id_ed25519")
_NAMES_IN_PLACE = ("shadow", "environ", "credentials", "config", "config.json")


class Credentials:
    """`patterns` and `exempt` are the operator's globs; `own` are the paths of the settings and the state folder."""

    def __init__(self, patterns: Iterable[str] = (), exempt: Iterable[str] = (), own: Iterable[object] = ()) -> None:
        self._patterns = tuple(patterns)
        self._added = _operator_globs(self._patterns)
        self._exempt_globs = tuple(exempt)
        self._exempt = _operator_globs(self._exempt_globs)
        self._own = tuple({_normal(str(path)) + "/" for path in own})
        self.elsewhere = self
        """What holds on other hosts."""

    def exempting(self, globs: Iterable[str]) -> "Credentials":
        """For one host, which has these exemptions too."""
        for_host = copy.copy(self)
        for_host._exempt = _operator_globs((*self._exempt_globs, *globs))
        return for_host

    @property
    def terms(self) -> Hashable:
        """While this stays equal, so does every answer."""
        return self._added, self._exempt, frozenset(self._own)

    def why(self, path: str) -> str | None:
        """What the file holds ("a private key"), if it is a credential file or one of our own."""
        path = _normal(path)
        if self._is_own(path):
            return OWN
        if self._exempt and self._exempt.search(path):
            return None
        if self._added and self._added.search(path):
            return "credentials, by the operator's patterns"
        name = path[path.rfind("/") + 1 :]
        if name not in _index().names and not name.endswith(_index().endings) and not _index().hints.search(path):
            return None
        for kind in _KINDS:
            if _matcher(kind.globs).search(path) and not re.search(kind.harmless, path):
                return kind.reason
        return None

    def why_folder(self, path: str) -> str | None:
        """The same for a folder that exists to hold credentials, so that copying it whole copies them."""
        path = _normal(path)
        if path.endswith(_FOLDER_ENDINGS) and not (self._exempt and self._exempt.search(path)):
            return "credentials"
        return None

    def why_glob(self, pattern: str) -> str | None:
        """The same for a glob that is aimed at credentials. A broad one, like `*`, is for the target to resolve."""
        folder, slash, name = pattern.rpartition("/")
        folder += slash
        literal = re.sub(r"\[[^\]]{0,64}\]|[*?]", "", name)
        guesses = [name, literal] if literal.strip(".") else [name]
        if len(literal) > 2 or "." in folder:
            usual = _USUAL_NAMES if len(literal) > 2 and name[0] != "*" else ()
            guesses += fnmatch.filter((*usual, *_NAMES_IN_PLACE), name[:255])
        return next(filter(None, (self.why(folder + guess) for guess in guesses)), None)

    def is_own(self, path: str) -> bool:
        return self._is_own(_normal(path))

    def is_exempt(self, path: str) -> bool:
        return bool(self._exempt and self._exempt.search(_normal(path))) and not self.is_own(path)

    def may_create(self, path: str) -> bool:
        """Whether writing this path is an ordinary change as long as no such file exists."""
        return self.why(path) in (None, ENV_FILE)

    def find_expression(self) -> list[str]:
        """Arguments for `find`, in brackets, that match every credential file and some others: filter with `why`."""
        globs = [glob.removeprefix("~/") for kind in _KINDS for glob in kind.globs.split()]
        tests = [
            ("-path", "*/" + _any_case(glob.replace("**", "*"))) if "/" in glob else ("-name", _any_case(glob))
            for glob in globs
        ]
        places = (".config/shellkeep", ".local/state/shellkeep", "library/application support/shellkeep")
        for glob in (*self._patterns, *places, *(re.sub(r"[*?\[\\]", "?", path) for path in self._own)):
            # Only the last name is certain to be in the path, since `find` may start from a relative folder.
            tail = glob if glob in places else glob.rstrip("/").rpartition("/")[2]
            tail = "*" if "[" in tail else _any_case(tail)
            tests += [("-path", f"*/{tail}"), ("-path", f"*/{tail}/*")]
        return ["(", *[word for test in dict.fromkeys(tests) for word in ("-o", *test)][1:], ")"]

    def likely_pattern(self) -> str:
        """An extended regular expression for the built-in credential files, and some harmless ones like them."""
        globs = (glob.removeprefix("~/") for kind in _KINDS for glob in kind.globs.split())
        choices = (
            re.sub(r"\*+", lambda star: ".*" if star[0] == "**" else "[^/]*", glob.replace(".", "[.]"))
            for glob in globs
        )
        return f"/({'|'.join(choices)})$"

    def name_hints(self) -> list[str]:
        """Plain strings, one of which is in the path of every credential file. A search for them is quick."""
        globs = [*(glob for kind in _KINDS for glob in kind.globs.split()), *self._patterns, "shellkeep"]
        globs += (path.rstrip("/") for path in self._own)
        hints = (max(re.split(r"~/|\[.*\]|[*?\n]", glob.lower()), key=len).strip("/") or "/" for glob in globs)
        return list(dict.fromkeys(hint.rpartition("/")[2] if hint.endswith(".npmrc") else hint for hint in hints))

    def _is_own(self, path: str) -> bool:
        return (path + "/").startswith(self._own) or ("shellkeep" in path and bool(re.search(_OWN_PLACES, path)))


def _normal(path: str) -> str:
    """Lower case, since a file system may ignore case, and with a slash before every name."""
    if "./" in path or "//" in path or path.endswith(("/", ".")):
        path = posixpath.normpath(path)
    return "/" + path.lower().lstrip("/")


class _Index(NamedTuple):
    """A quick test that most paths fail, which spares them the patterns."""

    names: frozenset[str]
    endings: tuple[str, ...]
    hints: re.Pattern[str]


@cache
def _index() -> _Index:
    names, endings, hints = set(), set(), set()
    for glob in (glob for kind in _KINDS for glob in kind.globs.split()):
        name = glob.rpartition("/")[2]
        if "*" not in name:
            names.add(name)
        elif "/" not in glob and glob.rfind("*") == 0:
            endings.add(name[1:])
        else:
            hints.add(re.escape(glob.partition("*")[0]))
    return _Index(frozenset(names), tuple(endings), re.compile(f"/(?:{'|'.join(sorted(hints))})"))


@cache
def _matcher(globs: str) -> re.Pattern[str]:
    choices = (re.escape(glob).replace(r"\*\*", ".{1,4096}").replace(r"\*", "[^/]{0,255}") for glob in globs.split())
    return re.compile(f"/(?:{'|'.join(choices)})$", re.DOTALL)


def _operator_globs(globs: tuple[str, ...]) -> re.Pattern[str] | None:
    """A glob covers what it names and all below. Unless it is absolute, it matches at any depth."""
    choices = []
    for glob in globs:
        start = "^" if glob.startswith("/") else ""
        glob = _normal(glob.removeprefix("~/").removeprefix("**/"))
        pieces = re.split(r"(/\*\*(?=/)|\*+|\?|\[[^\]]+\])", glob)
        choices.append(start + "".join(map(_glob_piece, pieces)))
    return re.compile(f"(?:{'|'.join(choices)})(?:/|$)", re.DOTALL) if choices else None


def _glob_piece(piece: str) -> str:
    if piece.startswith("[") and piece.endswith("]"):
        return fnmatch.translate(piece)[:-2]  # without its end anchor
    return {"/**": "(?:/.*)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}.get(piece) or re.escape(piece)


def _any_case(glob: str) -> str:
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", glob.lower())
