"""The operator's settings: one TOML file, overridden by SHELLKEEP_<KEY> variables."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_origin

import platformdirs
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from shellkeep.errors import InvalidRequest, SettingsError
from shellkeep.quoting import split_words

ENV_PREFIX = "SHELLKEEP_"
MB = 1 << 20
LOCAL = "local"
KUBERNETES_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"


def _fold(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


_Folded = BeforeValidator(_fold)
AskBefore = Annotated[Literal["changes", "destructive", "never"], _Folded]
ConfirmBy = Annotated[Literal["auto", "argument", "person"], _Folded]
Family = Annotated[Literal["execute", "session", "output", "server", "docker", "code", "terminal", "change"], _Folded]
LocalPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Text = Annotated[str, Field(min_length=1)]


def _splittable(rule: str) -> str:
    try:
        split_words(rule)
    except InvalidRequest as error:
        raise ValueError(str(error).removesuffix(".")) from None
    return rule


def _kubernetes_name(name: str) -> str:
    if not re.fullmatch(KUBERNETES_NAME, name):
        raise ValueError("use lower case, digits, . and -")
    return name


def _endpoint(entry: str) -> str:
    found = re.fullmatch(r"([\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])\.?(?::(\d{1,5}))?", entry.lower(), re.ASCII)
    if not found or not 0 < int(found[2] or 1) < 65536:
        raise ValueError('give a name or name:port, such as "example.org:443", with no scheme, path or wildcard')
    return f"{found[1]}:{int(found[2])}" if found[2] else found[1]


Rule = Annotated[Text, AfterValidator(_splittable)]
KubernetesName = Annotated[str, _Folded, AfterValidator(_kubernetes_name)]
Endpoint = Annotated[str, AfterValidator(_endpoint)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, validate_default=True)


class HostSettings(_Table):
    """A `[hosts.NAME]` table. `[hosts.local]` has no `ssh` and stands for this machine."""

    ssh: str | None = None
    key_path: LocalPath | None = None
    fingerprint: str | None = None
    password_env: str | None = None
    password_command: str | None = None
    passphrase_env: str | None = None
    passphrase_command: str | None = None
    sudo_password_env: str | None = None
    sudo_password_command: str | None = None
    stacks: str | None = None
    groups: list[str] = []
    docker: str | None = None
    ask: AskBefore | None = None
    read_only: bool = False
    allow: list[Rule] = []
    deny: list[Rule] = []
    sandbox: bool = False
    file_roots: list[str] | None = None
    credential_exempt: list[Text] = []
    trust_undo: bool | None = None
    pod: KubernetesName | None = None
    selector: Text | None = None
    namespace: KubernetesName | None = None
    context: Text | None = None
    container: KubernetesName | None = None
    via: Text | None = None
    kubectl: Text | None = None

    @property
    def is_pod(self) -> bool:
        return bool(self.pod or self.selector)

    @property
    def has_address(self) -> bool:
        return bool(self.ssh) or self.is_pod


class Settings(_Table):
    """Every key is described in docs/settings.md."""

    version: Literal[1] = 1
    ask: AskBefore | None = None
    confirm_by: ConfirmBy = "auto"
    notify_command: str | None = None
    read_only: bool = False
    allow: list[Rule] = []
    deny: list[Rule] = []
    rules: list[LocalPath] = []
    credential_patterns: list[Text] = []
    credential_exempt: list[Text] = []
    file_roots: list[str] | None = None
    sandbox: bool = False
    sandbox_network: bool = False
    sandbox_hosts: list[Endpoint] = []
    tools: list[Family] | None = None
    max_sessions: int = Field(256, ge=1)
    session_idle_secs: float = Field(3600, gt=0)
    reply_within: float = Field(45, gt=0)
    dialog_timeout_secs: float = Field(300, gt=0)
    login_path: bool = True
    state_dir: LocalPath = Field(default_factory=lambda: platformdirs.user_state_path("shellkeep"))
    output_store_mb: int = Field(512, ge=1)
    job_log_mb: int = Field(100, ge=1)
    checkpoint_file_mb: int = Field(50, ge=1)
    auto_checkpoints_kept: int = Field(50, ge=1)
    audit: bool = True
    audit_log_mb: int = Field(200, ge=1)
    watch: bool = False
    watch_port: int = Field(0, ge=0, le=65535)
    http_token: SecretStr | None = None
    http_allowed_hosts: list[Text] = []
    key_dir: LocalPath = Path("~/.ssh")
    strict_host_keys: bool = False
    max_parallel_hosts: int = Field(64, ge=1)
    docker: str = "docker"
    kubectl: Text = "kubectl"
    inventory: LocalPath | None = None
    hosts: dict[str, HostSettings] = {}
    workspace: LocalPath | None = None
    trust_undo: bool = False
    undo_store_mb: int = Field(1024, ge=1)
    undo_days: float = Field(14, gt=0)

    @classmethod
    def load(cls, environ: Mapping[str, str] = os.environ) -> Self:
        """Read the settings file, if there is one, and the variables that override it."""
        path = config_path(environ)
        values = _read_file(path, required=bool(environ.get(ENV_PREFIX + "CONFIG")))
        overrides = _read_variables(environ)
        try:
            settings = cls.model_validate(values | overrides)
        except ValidationError as error:
            problems = (_explain(problem, path, overrides) for problem in error.errors())
            raise SettingsError("\n".join(problems)) from None
        for name, host in settings.hosts.items():
            if problem := settings._contradiction(name, host):
                raise SettingsError(f"{path}: hosts.{name} {problem}")
        return settings

    def _contradiction(self, name: str, host: HostSettings) -> str | None:
        if name == LOCAL and host.has_address:
            return f"stands for this machine. Give the {'SSH host' if host.ssh else 'pod'} another name."
        if len(ways := [key for key in ("ssh", "pod", "selector") if getattr(host, key)]) > 1:
            return f"has both {ways[0]} and {ways[1]}. Keep one. For kubectl on an SSH host, name that host in via."
        if not (host.has_address or name == LOCAL or self.inventory):
            return 'has no address. Add ssh = "user@host:port", or pod or selector.'
        for_pods = [key for key in ("namespace", "context", "container", "via") if getattr(host, key)]
        if for_pods and (host.ssh or name == LOCAL):
            return f"has {for_pods[0]}, which is for a pod. Remove it."
        if (via := self.hosts.get(host.via or "")) and via.is_pod:
            return f"goes via {host.via}, which is a pod. Name the SSH host where kubectl runs, or leave via out."
        return None

    @property
    def default_workspace(self) -> Path | None:
        """Where calls work that name no session. The coding tools need one, as they have no session_create."""
        return self.workspace or (Path.cwd() if "code" in (self.tools or ()) else None)

    @property
    def rule_files(self) -> tuple[str, ...]:
        return tuple(map(str, self.rules))

    def secret_variables(self) -> set[str]:
        """The variables that hold the server's own passwords, which no command inherits."""
        names = {ENV_PREFIX + "HTTP_TOKEN"}
        for host in self.hosts.values():
            names.update(filter(None, (host.password_env, host.passphrase_env, host.sudo_password_env)))
        return names


def config_path(environ: Mapping[str, str] = os.environ) -> Path:
    named = environ.get(ENV_PREFIX + "CONFIG", "").strip()
    return Path(named).expanduser().absolute() if named else platformdirs.user_config_path("shellkeep") / "config.toml"


def _read_file(path: Path, *, required: bool) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        if required:
            raise SettingsError(f"{path}: no such file. Create it, or unset {ENV_PREFIX}CONFIG.") from None
        return {}
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}. Make it a readable file.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: the file is not UTF-8 text. Save it again as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(
            f"{path}: not valid TOML: {error}. Put text in straight quotes, and true or false in lower case."
        ) from None
    values = _fold_keys(values, path)
    if isinstance(inventory := values.get("inventory"), str):  # a server may start anywhere
        values["inventory"] = path.parent / os.path.expanduser(inventory.strip()) if inventory.strip() else None
    if isinstance(rules := values.get("rules"), list):  # and a hook starts in anybody's project
        values["rules"] = [path.parent / os.path.expanduser(r.strip()) if isinstance(r, str) else r for r in rules]
    if isinstance(hosts := values.get("hosts"), dict):
        values["hosts"] = {
            name: _fold_keys(host, path) if isinstance(host, dict) else host for name, host in hosts.items()
        }
    return values


def _fold_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    folded: dict[str, Any] = {}
    for key, value in table.items():
        name = key.strip().lower()
        if name in folded:
            raise SettingsError(f"{path}: {name} is set twice, in different letter case. Keep one.")
        folded[name] = value
    return folded


def _read_variables(environ: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, field in Settings.model_fields.items():
        variable = ENV_PREFIX + key.upper()
        if not (text := environ.get(variable, "").strip()):
            continue
        is_list = get_origin(field.annotation) is list or key in ("tools", "file_roots")
        if key == "hosts" or (is_list and text.startswith("[")):
            try:
                values[key] = json.loads(text)
            except ValueError as error:
                raise SettingsError(f"{variable}: not valid JSON ({error}). Fix or unset it.") from None
        else:
            values[key] = [item for item in text.split(",") if item.strip()] if is_list else text
    return values


def _explain(problem: ErrorDetails, path: Path, overrides: Mapping[str, Any]) -> str:
    location = [str(step) for step in problem["loc"]]
    source = ENV_PREFIX + location[0].upper() if location[0] in overrides else str(path)
    key = ".".join(location)
    if problem["type"] != "extra_forbidden":
        hint = ' Write it as ["one", "two"].' if problem["type"] == "list_type" else ""
        return f"{source}: bad value for {key}. {problem['msg']}.{hint}"
    in_host = len(location) > 1
    if in_host and location[-1] in Settings.model_fields:
        return f"{source}: unknown key {key}. It applies to all hosts: move it above the first [hosts.*] table."
    known = list((HostSettings if in_host else Settings).model_fields)
    close = difflib.get_close_matches(location[-1], known, n=1)
    fix = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(known)}."
    return f"{source}: unknown key {key}. {fix}"
