"""The checks behind `shellkeep doctor`. A missing extra is a warning; what the settings rely on is a failure."""

import asyncio
import tempfile
from collections.abc import Iterator
from typing import Literal, NamedTuple

from shellkeep.engine.core import Core
from shellkeep.engine.hops import route_to
from shellkeep.engine.hops.sandbox import Sandbox
from shellkeep.engine.host import Host
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.errors import ShellkeepError
from shellkeep.quoting import to_text, visible
from shellkeep.settings import LOCAL, HostSettings, Settings, config_path

Level = Literal["ok", "warn", "FAIL"]
_ALSO_GENERAL = HostSettings.model_fields.keys() & Settings.model_fields.keys()


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str


async def check_up(core: Core) -> list[Finding]:
    roster = await core.hosts.roster()
    names = dict.fromkeys([LOCAL, *roster.written])
    by_host = await asyncio.gather(*(_check_host(core, name) for name in names))
    findings = list(_check_settings(core))
    if core.settings.inventory:
        listed = f"{len(roster.tables.keys() - names)} more hosts, which server_hosts can try"
        findings.append(Finding("FAIL" if core.hosts.problem else "ok", "inventory", core.hosts.problem or listed))
    findings += [finding for found in by_host for finding in found]
    return [each._replace(text=visible(" ".join(core.redactor.redact(each.text).split()))) for each in findings]


def _check_settings(core: Core) -> Iterator[Finding]:
    settings, path = core.settings, config_path()
    yield Finding("ok", "settings", str(path) if path.exists() else f"defaults, as there is no {path}")
    try:
        with tempfile.TemporaryFile(dir=settings.state_dir, buffering=0) as probe:
            probe.write(b".")
        yield Finding("ok", "state", str(settings.state_dir))
    except OSError as error:
        fix = "Make it a writable folder, or set SHELLKEEP_STATE_DIR."
        yield Finding("FAIL", "state", f"{settings.state_dir}: {error.strerror}. {fix}")

    local = core.hosts.local
    unchecked = not (local.rules.minds_changes or local.sandbox_forced)
    fix = 'Set ask = "changes" or sandbox = true, for all or under [hosts.local].'
    if unchecked and settings.confirm_by == "person":
        text = 'confirm_by = "person" does not hold against a hostile agent: a local program runs unasked and can write'
        yield Finding("warn", "settings", f"{text} its own approval. {fix}")
    if unchecked and any(table.read_only or table.sandbox or table.deny for table in settings.hosts.values()):
        text = "A host's read_only, sandbox or deny can be got around: a local program runs unasked and can use your"
        yield Finding("warn", "settings", f"{text} SSH keys or edit the settings. {fix}")
    if unchecked and (settings.deny or settings.file_roots is not None):
        text = "deny and file_roots do not bind a script, and local scripts run unasked."
        yield Finding("warn", "settings", f"{text} {fix}")
    if "never" in (settings.ask, *(table.ask for table in settings.hosts.values())):
        yield Finding(
            "warn", "settings", 'With ask = "never", destructive commands run unasked. Remove it to be asked.'
        )
    for name, table in settings.hosts.items():  # lines added at the file's end land in the last table
        if own := sorted(table.model_fields_set & _ALSO_GENERAL):
            yield Finding("ok", "settings", f"For {name} alone: {', '.join(own)}.")
    if not settings.audit:
        yield Finding("warn", "settings", "With audit = false nothing is recorded, and watch and log stay empty.")


async def _check_host(core: Core, name: str) -> list[Finding]:
    try:
        host, *_ = await core.hosts.several(name)
        place = await host.login()
        findings = [Finding("ok", name, " ".join([f"{place.facts.user}, {place.facts.shell}.", *host.take_notices()]))]
        extras = [] if host.pod else [_check_docker(name, host), _check_sandbox(name, host)]
        findings += await asyncio.gather(_check_git(name, place), *extras)
        await place.resolve_folder(place.folder)
        table = core.settings.hosts.get(name)
        if table and (table.sudo_password_env or table.sudo_password_command) and not host.sandbox_forced:
            await route_to(host, as_root=True).reach()
            findings.append(Finding("ok", f"{name} sudo", "works"))
    except ShellkeepError as error:
        return [Finding("FAIL", name, str(error))]
    return findings


async def _check_git(name: str, place: Place) -> Finding:
    done = await place.machine.script("git --version")
    if done.exit_code:
        return Finding("warn", f"{name} git", "Not found, so there are no checkpoints. Install git.")
    return Finding("ok", f"{name} git", to_text(done.stdout))


async def _check_docker(name: str, host: Host) -> Finding:
    subject = f"{name} Docker"
    try:
        done = await host.probe_docker()
    except ShellkeepError:
        return Finding("warn", subject, "The engine does not answer. Restart it.")
    if done.exit_code == 127:
        return Finding(
            "warn", subject, f"{host.docker} is not installed. Install it, or name it in the docker setting."
        )
    if done.exit_code:
        fix = "Start the engine, and put this user in the docker group."
        return Finding("warn", subject, f"{to_text(done.stderr)[:200]} {fix}")
    return Finding("ok", subject, f"{len(done.stdout.split())} containers running")


async def _check_sandbox(name: str, host: Host) -> Finding:
    route = Route(host, (Sandbox(owner="doctor"),))
    try:
        await route.reach()
        await host.close_behind(route.hops)
    except ShellkeepError as error:
        return Finding(
            "FAIL" if host.sandbox_forced else "warn", f"{name} sandbox", str(error).replace("Nothing ran.", "")
        )
    return Finding("ok", f"{name} sandbox", "bubblewrap works")
